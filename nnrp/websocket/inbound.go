package websocket

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// inbound turns frames, which come in any pieces, into a stream of packets. conn.Read calls it, under conn.reading.
type inbound struct {
	state     ws.State
	onControl func(ws.OpCode, []byte) error

	head    []byte // of the next frame, as far as it has come
	parsing bytes.Reader
	scratch [ws.MaxHeaderSize]byte

	frame   ws.Header
	left    int64 // of its payload
	control []byte

	packets    wire.Cutter
	packetDone bool // that of the current message
}

var (
	errTextMessage  = closeError{violation("a WebSocket text message came, and NNRP takes only binary ones"), ws.StatusUnsupportedData}
	errShortMessage = violation("a WebSocket message ends before its packet does: each must hold exactly one")
	errLongMessage  = violation("a WebSocket message goes on after its packet: each must hold exactly one")
)

func violation(text string) error { return fmt.Errorf("%w: %s", nnrp.ErrProtocol, text) }

func (in *inbound) inFrame() bool { return in.left > 0 }

// midMessage tells whether the end of the stream would cut something short.
func (in *inbound) midMessage() bool {
	return len(in.head) > 0 || in.inFrame() || in.state.Fragmented()
}

// unframe moves the packets' bytes in b to its start, and counts them. They are good even with an error.
func (in *inbound) unframe(b []byte) (n int, err error) {
	for rest := b; len(rest) > 0; {
		if !in.inFrame() {
			rest, err = in.takeHeader(rest)
			if err != nil || len(in.head) > 0 {
				return n, err
			}
		}
		piece := rest[:min(int64(len(rest)), in.left)]
		if in.frame.Masked {
			ws.Cipher(piece, in.frame.Mask, int((in.frame.Length-in.left)%int64(len(in.frame.Mask))))
		}
		rest, in.left = rest[len(piece):], in.left-int64(len(piece))
		if in.frame.OpCode.IsControl() {
			err = in.takeControl(piece)
		} else if err = in.takeData(piece); err == nil {
			n += copy(b[n:], piece)
		}
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (in *inbound) takeHeader(b []byte) (rest []byte, err error) {
	had := len(in.head)
	in.head = append(in.head, b[:min(len(b), ws.MaxHeaderSize-had)]...)
	in.parsing.Reset(in.head)
	in.frame, err = ws.ReadHeaderBuffer(&in.parsing, in.scratch[:])
	if err == nil {
		err = ws.CheckHeader(in.frame, in.state)
	}
	switch {
	case err == nil && in.frame.OpCode == ws.OpText:
		return nil, errTextMessage
	case err == nil:
		rest = b[len(in.head)-in.parsing.Len()-had:]
		in.head, in.left = in.head[:0], in.frame.Length
		return rest, nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, nil
	}
	return nil, violation("a bad WebSocket frame came: " + err.Error())
}

func (in *inbound) takeControl(piece []byte) error {
	in.control = append(in.control, piece...)
	if in.inFrame() {
		return nil
	}
	payload := in.control
	in.control = payload[:0]
	return in.onControl(in.frame.OpCode, payload)
}

func (in *inbound) takeData(piece []byte) error {
	if len(piece) > 0 {
		if in.packetDone {
			return errLongMessage
		}
		taken, err := in.packets.Take(piece)
		if err != nil {
			return err
		}
		in.packetDone = in.packets.Between()
		if in.packetDone && (taken < len(piece) || in.inFrame()) {
			return errLongMessage
		}
	}
	switch {
	case in.inFrame():
	case !in.frame.Fin:
		in.state = in.state.Set(ws.StateFragmented)
	case !in.packetDone:
		return errShortMessage
	default:
		in.state, in.packetDone = in.state.Clear(ws.StateFragmented), false
	}
	return nil
}
