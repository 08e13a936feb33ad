//go:build python

package python

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func TestPythonClientUsesTheStoreOfObjects(t *testing.T) {
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		object, err := op.Object(7)
		if err != nil {
			return err
		}
		return op.Reply(ctx, object)
	}), nnrp.WithCache(nnrp.CacheLimits{}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, Command(t, "testdata/objects.py", addresses[0]).Run())
}
