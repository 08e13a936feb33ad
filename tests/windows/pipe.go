// Package windows has the tests of what only Windows does, and what other tests need there.
// `make test-windows` runs them under Wine.
package windows

import (
	"crypto/rand"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// OnWine tells whether wine/go-test started this process.
func OnWine() bool { return os.Getenv("NNRP_TEST_WINE") != "" }

// ListenPipe has server listen on a new named pipe, and returns its address.
func ListenPipe(t *testing.T, server *nnrp.Server) string {
	t.Helper()
	name := "nnrp-test-" + rand.Text()
	bound, err := server.Listen("npipe://" + name)
	require.NoError(t, err)
	if OnWine() {
		occupyFirstInstance(t, name)
	}
	return bound[0]
}

// occupyFirstInstance works round a fault of Wine. go-winio holds a pipe's name with an instance that it
// never reads. Windows lets nobody connect to that one, but Wine gives it to the first client, which hangs.
func occupyFirstInstance(t *testing.T, name string) {
	first, err := os.OpenFile(`\\.\pipe\`+name, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { first.Close() })
}
