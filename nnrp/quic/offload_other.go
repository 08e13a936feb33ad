//go:build !linux

package quic

import "net"

func newBatchReader(udp *net.UDPConn) batchReader { return plainReader(udp) }
