package nnrp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const ownerOnly = 0o600

// ipcCarrier is the built-in carrier of unix:// and npipe:// addresses.
type ipcCarrier struct{}

func (ipcCarrier) Transport() gen.TransportID { return gen.TransportIPC }

func (ipcCarrier) Dial(ctx context.Context, locator *url.URL, _ *tls.Config) (net.Conn, error) {
	if locator.Scheme == "npipe" {
		return dialPipe(ctx, locator)
	}
	return (&net.Dialer{}).DialContext(ctx, "unix", locator.Path)
}

func (ipcCarrier) Listen(locator *url.URL, _ *tls.Config) (net.Listener, error) {
	if locator.Scheme == "npipe" {
		return listenPipe(locator)
	}
	if err := removeDeadSocket(locator.Path); err != nil {
		return nil, err
	}
	listener, err := (&net.ListenConfig{Control: restrictBeforeBind}).Listen(context.Background(), "unix", locator.Path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(locator.Path, ownerOnly); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeDeadSocket clears what a crashed server left at path, and nothing else.
func removeDeadSocket(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s is not a socket: %w", path, fs.ErrExist)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if syserr.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err == nil {
		conn.Close()
	}
	return fmt.Errorf("%s: %w", path, syscall.EADDRINUSE)
}
