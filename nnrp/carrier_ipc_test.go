//go:build unix

package nnrp_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestASocketIsBoundWhereItsAddressSays(t *testing.T) {
	dir, err := os.MkdirTemp("", "nnrp") // t.TempDir can be too long for a socket's path
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	server := nnrp.NewServer(script.Handler)
	defer server.Close()
	for written, file := range map[string]string{
		"a?b": "a?b", "a?": "a?", "a#b": "a#b", "a b": "a b", "100%": "100%", "é": "é", "c%20d": "c d", "e%2520f": "e%20f",
	} {
		address := "unix://" + filepath.Join(dir, written)
		bound, err := server.Listen(address)
		require.NoError(t, err)
		require.FileExists(t, filepath.Join(dir, file))
		for _, address := range []string{address, bound[0]} {
			client, err := nnrp.Dial(t.Context(), address)
			require.NoError(t, err)
			require.NoError(t, client.Close())
		}
	}
}
