package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
)

// bareSocket is the ceiling: it writes only when it has nothing left to read, or its buffer is full.
type bareSocket struct {
	in      *bufio.Reader
	out     *bufio.Writer
	eager   bool // it writes each message at once
	length  [4]byte
	message []byte
}

func newBareSocket(conn net.Conn, j job) *bareSocket {
	const buffer = 64 << 10
	return &bareSocket{in: bufio.NewReaderSize(conn, buffer), out: bufio.NewWriterSize(conn, buffer), eager: j.Workload.Kind == pacing}
}

func (s *bareSocket) send(message []byte) error {
	binary.LittleEndian.PutUint32(s.length[:], uint32(len(message)))
	_, _ = s.out.Write(s.length[:]) // the next write repeats any error
	_, err := s.out.Write(message)
	if s.eager {
		return s.out.Flush()
	}
	return err
}

func (s *bareSocket) receive() ([]byte, error) {
	if s.in.Buffered() == 0 {
		if err := s.out.Flush(); err != nil {
			return nil, err
		}
	}
	if _, err := io.ReadFull(s.in, s.length[:]); err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(s.length[:]))
	s.message = slices.Grow(s.message[:0], size)[:size]
	_, err := io.ReadFull(s.in, s.message)
	return s.message, err
}

func serveBare(j job) (string, error) {
	return j.listen(func(listener net.Listener) error {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				_ = answerAll(newBareSocket(conn, j)) // the client reports a link that ends early
			}()
		}
	})
}

func dialBare(ctx context.Context, j job) (link, error) {
	conn, err := j.dial(ctx)
	if err != nil {
		return link{}, err
	}
	return pipeLink(&orderedPipe{messenger: newBareSocket(conn, j)}, conn.Close), nil
}
