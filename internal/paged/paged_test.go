package paged

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChangesTurnAnySnapshotIntoAnyOther(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	dice := rand.New(source)
	for _, size := range []int{1, minPageSize, 5*minPageSize + 7} {
		model := make([]byte, size)
		buffer := New(model)
		var snapshots []*Snapshot
		var want [][]byte
		for range 40 {
			for range dice.IntN(4) {
				offset := dice.IntN(size)
				data := make([]byte, dice.IntN(min(size-offset, 1<<dice.IntN(15))+1))
				_, _ = source.Read(data) // it never fails
				buffer.Write(data, offset)
				copy(model[offset:], data)
			}
			snapshots, want = append(snapshots, buffer.Snapshot()), append(want, bytes.Clone(model))
		}
		for to, snapshot := range snapshots {
			require.Equal(t, want[to], bytes.Join(snapshot.Pages(), nil))
			for from, other := range snapshots {
				got, sent := bytes.Clone(want[from]), 0
				for _, change := range snapshot.Changes(other.Marks(), 2*minPageSize) {
					require.LessOrEqual(t, change.Size, 2*minPageSize)
					sent += copy(got[change.Offset:][:change.Size], bytes.Join(change.Parts, nil))
				}
				require.Equal(t, want[to], got, "from %d to %d", from, to)
				require.Equal(t, sent, snapshot.Distance(other.Marks()))
			}
		}
	}
}

func TestOnlyWhatChangedCounts(t *testing.T) {
	buffer := New(make([]byte, 100_000))
	first := buffer.Snapshot()
	assert.Equal(t, 100_000, first.Distance(nil))
	buffer.Write(make([]byte, 100_000), 0)
	assert.Zero(t, buffer.Snapshot().Distance(first.Marks()), "the same bytes again")

	buffer.Write(bytes.Repeat([]byte{1}, 10_000), 1_000)
	buffer.Write([]byte{1}, 50_000)
	changes := buffer.Snapshot().Changes(first.Marks(), 1<<20)
	require.Len(t, changes, 2)
	assert.Equal(t, [4]int{1_000, 10_000, 50_000, 1}, [4]int{changes[0].Offset, changes[0].Size, changes[1].Offset, changes[1].Size})
}
