//go:build !linux && !darwin

package wire

import (
	"errors"
	"net"
	"syscall"
)

func bareSocket(net.Conn) syscall.RawConn        { return nil }
func writeSocket(uintptr, [][]byte) (int, error) { return 0, errors.ErrUnsupported }
