// Package message holds what a client and a server both know of a message: how to encode it, what
// to check when it arrives, the hello, capability lists, and what Go peers add to the protocol.
// It keeps no state of its own and takes no lock. Packages nnrp and golink call it.
package message

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// AppendHead fills in and checks one message, and appends all but its body to b. The caller sets
// the header and the ids in fill. It takes m by pointer because copying a struct that was just
// written stalls for as long as the encoding takes.
func AppendHead[M gen.Metadata](b []byte, m *M, fill *gen.Fill, body [][]byte, maxPacket int) ([]byte, error) {
	info := fill.Header.Type.Info()
	if size := gen.HeaderSize + info.MetadataSize + fill.SetTail(info, body...); size > maxPacket {
		return b, TooLarge(fill.Header.Type, size, maxPacket)
	}
	if info.FillHeader != nil {
		fill.Header = info.FillHeader(fill.Header, *m)
	}
	if info.Capabilities {
		return appendCapabilities(b, *m, fill, wire.Join(body))
	}
	return (*m).AppendHead(b, fill)
}

// TooLarge is the error for a packet of size bytes.
func TooLarge(t gen.MessageType, size, limit int) error {
	return fmt.Errorf("%w: %v has %d bytes, and the limit is %d", wire.ErrTooLarge, t, size, limit)
}

// Encode is AppendHead for a message that is seldom sent, in memory of its own. It sets the header's type.
func Encode(m gen.TypedMetadata, fill gen.Fill, body [][]byte, maxPacket int) (wire.Outgoing, error) {
	fill.Header.Type = m.Type
	head := make([]byte, 0, gen.HeaderSize+m.Type.Info().MetadataSize)
	head, err := AppendHead(head, &m.Metadata, &fill, body, maxPacket)
	return wire.Outgoing{Head: head, Body: body}, err
}

// Queue queues a message that the runtime sends of its own accord. Nobody may change its body afterwards.
func Queue(w *wire.Writer, header gen.Header, m gen.TypedMetadata, body ...[]byte) error {
	p, err := Encode(m, gen.Fill{Header: header}, body, gen.MaxPacketSize)
	if err == nil {
		_, err = w.Queue(p)
	}
	return err
}

// QueueOwn is Queue where no caller hears of a failure. A stopped writer ends the connection by itself. A message that
// breaks a rule would only be waited for, so it stops the writer and calls end, on a goroutine that holds no lock.
func QueueOwn(w *wire.Writer, end func(error), header gen.Header, m gen.TypedMetadata, body ...[]byte) {
	p, err := Encode(m, gen.Fill{Header: header}, body, gen.MaxPacketSize)
	if err == nil {
		_, _ = w.Queue(p)
		return
	}
	err = Unsendable(m.Type, err)
	if w.Stop(driver.LinkLost(err)) {
		go end(err)
	}
}

// Unsendable is the error for a message that the runtime made itself, and that the schema's rules refuse.
func Unsendable(t gen.MessageType, cause error) error {
	return fmt.Errorf("the SDK cannot send its own %v: %w", t, cause)
}

// Pong returns what answers a PING with this header.
func Pong(ping gen.Header) (gen.Header, gen.TypedMetadata) {
	return gen.Header{SessionID: ping.SessionID, FrameID: ping.FrameID, TraceID: ping.TraceID}, gen.MsgPong.With(gen.NoMetadata{})
}
