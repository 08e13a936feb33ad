//go:build !unix

package wire

import "net"

func nonBlockingWrite(net.Conn) func([]byte) int { return nil }
