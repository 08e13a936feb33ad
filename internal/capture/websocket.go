package capture

import (
	"bytes"
	"errors"
	"io"

	"github.com/gobwas/ws"
)

// maxUpgradeBytes bounds the HTTP request or response that starts a WebSocket.
const maxUpgradeBytes = 64 << 10

// endOfHead follows the headers of an HTTP request or response.
const endOfHead = "\r\n\r\n"

// webSocket takes the HTTP upgrade and the frames off one direction of a connection.
type webSocket struct {
	pending  bytes.Buffer
	upgraded bool
	frame    ws.Header
	done     int64 // how much of the frame's payload has come
}

// unframe passes on the bytes of binary messages. It returns false if the stream is no WebSocket.
func (w *webSocket) unframe(data []byte, write func([]byte)) bool {
	w.pending.Write(data)
	if !w.upgraded {
		head, _, whole := bytes.Cut(w.pending.Bytes(), []byte(endOfHead))
		if !whole {
			return len(head) < maxUpgradeBytes
		}
		w.upgraded = bytes.Contains(bytes.ToLower(head), []byte("sec-websocket-"))
		if !w.upgraded {
			return false
		}
		w.pending.Next(len(head) + len(endOfHead))
	}
	for w.pending.Len() > 0 {
		if w.done == w.frame.Length {
			rest := bytes.NewReader(w.pending.Bytes())
			frame, err := ws.ReadHeader(rest)
			if err != nil {
				return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
			}
			w.pending.Next(w.pending.Len() - rest.Len())
			w.frame, w.done = frame, 0
		}
		payload := w.pending.Next(int(min(w.frame.Length-w.done, int64(w.pending.Len()))))
		if w.frame.Masked {
			ws.Cipher(payload, w.frame.Mask, int(w.done%4))
		}
		w.done += int64(len(payload))
		if !w.frame.OpCode.IsControl() {
			write(payload)
		}
	}
	return true
}
