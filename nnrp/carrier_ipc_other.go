//go:build !windows

package nnrp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
)

var errNoPipes = fmt.Errorf("npipe:// needs Windows; use unix:// here: %w", errors.ErrUnsupported)

func dialPipe(context.Context, *url.URL) (net.Conn, error) { return nil, errNoPipes }
func listenPipe(*url.URL) (net.Listener, error)            { return nil, errNoPipes }

// restrictBeforeBind leaves no moment at which others could connect, on systems where a socket's
// file takes its mode from the socket. The others refuse, and rely on the chmod after the bind.
func restrictBeforeBind(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), ownerOnly) })
}
