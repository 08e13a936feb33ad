package websocket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const (
	// writeBytes is how much is gathered for one write to the socket, and the most that a frame holds.
	writeBytes = 128 << 10
	// maxUnwritten is reached only by pongs, for a peer that pings and does not read.
	maxUnwritten = 1 << 20
)

var (
	writeBuffers = sync.Pool{New: func() any { return new(frames) }}
	errPingFlood = closeError{errors.New("the peer sends pings and reads no pongs"), ws.StatusPolicyViolation}
)

// frames is what one write to the socket sends.
type frames struct {
	bytes.Buffer
	scratch [ws.MaxHeaderSize]byte
}

func (f *frames) add(header ws.Header, payload []byte) {
	header.Length = int64(len(payload))
	if header.Masked {
		header.Mask = ws.NewMask()
	}
	_ = ws.WriteHeaderBuffer(&f.Buffer, header, f.scratch[:]) // a Buffer takes it all
	f.Write(payload)
	if header.Masked {
		ws.Cipher(f.Bytes()[f.Len()-len(payload):], header.Mask, 0)
	}
}

// outbound writes a stream of packets as one message each, with control frames between their frames.
// Whoever writes to the socket holds writing: the runtime's writer, or a goroutine that queueControl starts.
// mu guards the queue of control frames, is never held across a write, and is taken after writing.
type outbound struct {
	socket io.Writer
	masked bool

	writing chan struct{} // a lock; unlike a mutex, it lets a test's clock run while Close waits for it
	packets wire.Cutter
	err     error // of the first write that failed, or net.ErrClosed after the close frame

	mu       sync.Mutex
	controls *frames // not yet written
	closing  bool    // the close frame has been queued
}

// Write takes any part of a stream of packets.
func (out *outbound) Write(b []byte) (done int, err error) {
	for done < len(b) && err == nil {
		var n int
		n, err = out.writeSome(b[done:min(len(b), done+writeBytes)])
		done += n
	}
	return done, err
}

func (out *outbound) writeSome(b []byte) (int, error) {
	out.writing <- struct{}{}
	defer func() { <-out.writing }()
	batch := writeBuffers.Get().(*frames)
	defer func() {
		batch.Reset()
		writeBuffers.Put(batch)
	}()
	for rest := b; len(rest) > 0; {
		header := ws.Header{OpCode: ws.OpContinuation, Masked: out.masked}
		if out.packets.Between() {
			header.OpCode = ws.OpBinary
		}
		n, err := out.packets.Take(rest)
		if err != nil {
			return 0, err
		}
		header.Fin = out.packets.Between()
		batch.add(header, rest[:n])
		rest = rest[n:]
	}
	out.send(batch)
	if out.err != nil {
		return 0, out.err
	}
	return len(b), nil
}

func (out *outbound) send(batch *frames) {
	if out.err == nil {
		_, out.err = batch.WriteTo(out.socket)
	}
}

// queueControl never waits, so that the reader can call it. Nothing follows a close frame.
func (out *outbound) queueControl(op ws.OpCode, payload []byte) error {
	out.mu.Lock()
	defer out.mu.Unlock()
	switch {
	case out.closing:
		return nil
	case out.controls == nil:
		out.controls = new(frames)
		go out.flushControls()
	case out.controls.Len() > maxUnwritten:
		return errPingFlood
	}
	out.closing = op == ws.OpClose
	out.controls.add(ws.Header{OpCode: op, Fin: true, Masked: out.masked}, payload)
	return nil
}

// flushControls returns once the queued control frames are written, or cannot be.
func (out *outbound) flushControls() {
	out.writing <- struct{}{}
	defer func() { <-out.writing }()
	out.mu.Lock()
	batch, closing := out.controls, out.closing
	out.controls = nil
	out.mu.Unlock()
	if batch != nil {
		out.send(batch)
	}
	if closing {
		out.err = net.ErrClosed
	}
}
