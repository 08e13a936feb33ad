//go:build !linux

package wire

import (
	"io"
	"net"
	"syscall"
)

func tickSource(_ net.Conn, tick func()) func() { return timerSource(tick) }
func acknowledger(io.Reader) func()             { return nil }
func cork(net.Conn, bool)                       {}
func shortWrite(net.Conn) func([]byte) int      { return nil }

func sendProgress(_ net.Conn, written uint64) progress { return progress{delivered: written} }

// UnpaceLoopback does nothing here: only Linux paces a loopback.
func UnpaceLoopback(string, string, syscall.RawConn) error { return nil }
