//go:build python

package main

import (
	"encoding/json"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
	"github.com/nnrpgo/nnrp-go/tests/python"
)

func TestEmbeddingsEqualThoseOfTheModelRunDirectly(t *testing.T) {
	texts := []string{"A cat sits on the mat", "", "Größe, 大小 and 😀", "x", strings.Repeat("It goes on and on. ", 100)}
	printed, err := python.Command(t, append([]string{"testdata/direct.py"}, texts...)...).Output()
	require.NoError(t, err)
	var want [][]float32
	require.NoError(t, json.Unmarshal(printed, &want))
	require.Len(t, want, len(texts))

	pool, err := nnrp.NewPool([]string{startWorker(t, "embed.py", "tcp://127.0.0.1:0").address})
	require.NoError(t, err)
	defer pool.Close()
	var callers sync.WaitGroup
	for caller := range 3 * len(texts) {
		callers.Go(func() {
			batch := texts[:1+caller%len(texts)] // so each text is padded to several lengths
			got, err := embed(t.Context(), pool, batch)
			if !assert.NoError(t, err) {
				return
			}
			for i := range batch {
				assert.InDeltaSlice(t, want[i], got[i], 1e-5, "text %d of %d", i, len(batch))
			}
		})
	}
	callers.Wait()
}

func TestTheModelNamesWhatIsWrongWithItsInputs(t *testing.T) {
	w := startWorker(t, "embed.py", "tcp://127.0.0.1:0")
	_, session := w.connect()
	of := func(text string, lengths ...int64) tensor.Map {
		return tensor.Map{"text": tensor.New([]byte(text), len(text)), "lengths": tensor.New(lengths, len(lengths))}
	}
	for _, bad := range []struct {
		inputs tensor.Map
		want   string
	}{
		{tensor.Map{}, "want a tensor 'text'"},
		{tensor.Map{"text": tensor.New([]byte("a"), 1), "lengths": tensor.New([]int32{1}, 1)}, "'lengths' of int64"},
		{of(""), "1 to 64 texts"},
		{of("", make([]int64, 65)...), "1 to 64 texts"},
		{of(strings.Repeat("a", 1<<20+1), 1<<20+1), "at most 1048576 bytes"},
		{of("abc", 4, -1), "do not divide"},
		{of("abc", math.MaxInt64, math.MaxInt64, 5), "do not divide"},
		{of("é", 1, 1), "not UTF-8"},
	} {
		_, err := tensor.Call(t.Context(), session, bad.inputs, nil)
		assertDrop(t, err, gen.DropCapabilityMismatch, bad.want)
	}
	_, err := embed(t.Context(), session, []string{"It still works"})
	assert.NoError(t, err)
}

// docs/python.md shows this output.
func TestTheClientPrintsSimilarities(t *testing.T) {
	w := startWorker(t, "embed.py", "tcp://127.0.0.1:0")
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, w.address, []string{"A cat sits on the mat", "A kitten rests on a rug", "Interest rates rose"}))
	assert.Equal(t, " 0.66 \"A kitten rests on a rug\"\n 0.02 \"Interest rates rose\"\n", out.String())
}
