package objects

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

var (
	withStore = nnrp.WithCache(nnrp.CacheLimits{})
	quietly   = nnrp.WithLogger(slog.New(slog.DiscardHandler))
)

func noise(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(rand.Uint32())
	}
	return data
}

// echoObject answers with the first object that the request refers to, or else with the body.
func echoObject(ctx context.Context, op *nnrp.Operation) error {
	request := op.Request()
	if len(request.Objects) == 0 {
		return op.Reply(ctx, request.Body)
	}
	data, err := op.Object(request.Objects[0].Metadata.ObjectID)
	if err != nil {
		return err
	}
	return op.Reply(ctx, data)
}

// meter counts the bytes of the bodies that a client sends.
type meter struct{ bytes atomic.Int64 }

func (m *meter) option() nnrp.ClientOption {
	return nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, p nnrp.Packet) {
		if sent {
			m.bytes.Add(int64(p.Header.BodyLen))
		}
	}})
}

// take returns the count since the last take.
func (m *meter) take() int { return int(m.bytes.Swap(0)) }

// serve starts a server that must hold nothing but its store when the test ends.
func serve(t *testing.T, handler nnrp.HandlerFunc, options ...nnrp.ServerOption) *nnrptest.Server {
	server := nnrptest.NewServer(t, handler, append(options, quietly)...)
	t.Cleanup(func() {
		synctest.Wait()
		assert.NoError(t, inspect.AtRest(server.Server))
	})
	return server
}

func call(t *testing.T, caller nnrp.Caller, request nnrp.Request) []byte {
	t.Helper()
	result, err := nnrp.Call(t.Context(), caller, request)
	require.NoError(t, err)
	return result.Body()
}
