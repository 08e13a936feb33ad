package app

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"

	"example.com/app/acme"
)

var (
	routing = acme.Routing{MaxPrice: 0.25, Executor: gen.ExecutorGPUWorker, Region: []byte("north"), Zones: []uint16{3, 500}}
	cost    = acme.Cost{Invoice: [16]byte{1, 15: 2}, Payer: gen.RoleClient, Cents: 7, Objects: []gen.ObjectReferenceBlock{{ObjectKind: gen.CacheToolSchema, CacheKeyLo: 9}}}
)

// handler answers with the region that the request asks for, and with a cost.
func handler(ctx context.Context, op *nnrp.Operation) error {
	var asked acme.Routing
	if err := op.Request().Extension(&asked); err != nil {
		return err
	}
	text, err := op.Request().Knowing(asked).Text()
	if err != nil {
		return err
	}
	m, body := nnrp.TokenResult(text, " in ", string(asked.Region))
	body, err = nnrp.Extend(body, cost)
	if err != nil {
		return err
	}
	return op.SendResult(ctx, m, body)
}

func submit(t *testing.T, address string, providers []nnrp.Provider) nnrp.Result {
	client, err := nnrp.Dial(t.Context(), address, nnrp.WithProviders(providers...))
	require.NoError(t, err)
	defer client.Close()
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	request := nnrp.TokenRequest("hello")
	require.NoError(t, request.SetExtension(routing, acme.Hurry{Much: true}))
	result, err := nnrp.Call(t.Context(), session, request)
	require.NoError(t, err)
	return result
}

func TestExtensionsTravel(t *testing.T) {
	server := nnrp.NewServer(nnrp.HandlerFunc(handler))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	rust, err := ffi.Load(os.Getenv("RUST_LIBRARY"))
	require.NoError(t, err)

	for name, providers := range map[string][]nnrp.Provider{"go": nnrp.DefaultProviders(), "rust": rust} {
		t.Run(name+" runtime, go server", func(t *testing.T) {
			result := submit(t, addresses[0], providers)
			text, err := result.Text()
			require.NoError(t, err, "an unknown extension that is not critical is skipped")
			require.Equal(t, "hello in north", text)
			var got acme.Cost
			require.NoError(t, result.Extension(&got))
			require.Equal(t, cost, got)
		})
		t.Run(name+" runtime, rust server", func(t *testing.T) {
			echo := submit(t, os.Getenv("RUST_SERVER"), providers)
			var got acme.Routing
			require.NoError(t, echo.Extension(&got))
			require.Equal(t, routing, got)
			_, err := echo.Text()
			require.ErrorIs(t, err, nnrp.ErrUnknownExtension)
			text, err := echo.Knowing(got).Text()
			require.NoError(t, err)
			require.Equal(t, "hello", text)
		})
	}
}

func TestAnInvalidExtensionIsRefusedByRule(t *testing.T) {
	request := nnrp.TokenRequest("hello")
	var invalid *gen.ValidationError
	require.ErrorAs(t, request.SetExtension(acme.Routing{MaxPrice: -1}), &invalid)
	require.Equal(t, "price_set", invalid.Rule)
	require.ErrorAs(t, request.SetExtension(acme.Routing{Region: make([]byte, 1<<16)}), &invalid)
	require.Equal(t, "tail_length", invalid.Rule)
}
