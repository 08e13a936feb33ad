package nnrp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"syscall"

	"github.com/Microsoft/go-winio"
)

func pipePath(locator *url.URL) string {
	return `\\.\pipe\` + locator.Host + strings.ReplaceAll(locator.Path, "/", `\`)
}

func dialPipe(ctx context.Context, locator *url.URL) (net.Conn, error) {
	return winio.DialPipeContext(ctx, pipePath(locator))
}

func listenPipe(locator *url.URL) (net.Listener, error) {
	const ownerRightsOnly, bufferBytes = "D:P(A;;GA;;;OW)", 64 << 10
	listener, err := winio.ListenPipe(pipePath(locator), &winio.PipeConfig{
		SecurityDescriptor: ownerRightsOnly,
		InputBufferSize:    bufferBytes,
		OutputBufferSize:   bufferBytes,
	})
	if errors.Is(err, syscall.ERROR_ACCESS_DENIED) { // what Windows says of a name that is taken
		return nil, fmt.Errorf("%w: %w", syscall.EADDRINUSE, err)
	}
	return listener, err
}

func restrictBeforeBind(string, string, syscall.RawConn) error { return nil }
