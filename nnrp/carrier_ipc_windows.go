package nnrp

import (
	"context"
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
	return winio.ListenPipe(pipePath(locator), &winio.PipeConfig{
		SecurityDescriptor: ownerRightsOnly,
		InputBufferSize:    bufferBytes,
		OutputBufferSize:   bufferBytes,
	})
}

func restrictBeforeBind(string, string, syscall.RawConn) error { return nil }
