package openai

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// writeTimeout is how long a caller may leave its answer unread, and so hold a slot of the server.
	writeTimeout    = time.Minute
	maxPendingBytes = 16 << 10
)

// response writes a gateway's answer.
//
// The request's goroutine calls its methods. In an answer that comes in pieces it only adds to pending,
// under a lock, and a second goroutine writes that out, so pieces that arrive together share a write with no timer.
type response struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// multiplexed is set for HTTP/2, where a write deadline would end a model's silence too.
	multiplexed bool
	status      int           // 0 until the head is written
	streaming   bool          // the body is server-sent events
	wake        chan struct{} // nil unless the answer comes in pieces
	flusher     sync.WaitGroup

	// turn is the lock of what follows. It is held across a write, so it is a channel, on which a fake clock can see a wait.
	turn    chan struct{}
	pending []byte
	renewed time.Time // when the write deadline was last set
	err     error     // the caller can be told nothing more
}

func newResponse(w http.ResponseWriter, r *http.Request) *response {
	return &response{w: w, control: http.NewResponseController(w), multiplexed: r.ProtoMajor > 1, turn: make(chan struct{}, 1)}
}

func (r *response) lock()   { r.turn <- struct{}{} }
func (r *response) unlock() { <-r.turn }

// transmit ignores that a wrapped writer may have no deadlines, or no way to flush.
func (r *response) transmit(data []byte) error {
	const piece = 256 << 10 // each has the whole timeout, so that a slow link is not cut
	for part := range slices.Chunk(data, piece) {
		if r.multiplexed || time.Since(r.renewed) > time.Second {
			r.renewed = time.Now()
			_ = r.control.SetWriteDeadline(r.renewed.Add(writeTimeout))
		}
		if _, err := r.w.Write(part); err != nil {
			return err
		}
	}
	if err := r.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	if r.multiplexed {
		_ = r.control.SetWriteDeadline(time.Time{})
	}
	return nil
}

func (r *response) writeHead(head reply) {
	header := r.w.Header()
	for name, value := range head.Header {
		header.Set(name, value)
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox") // a backend's page must not run as the gateway's
	r.status, r.streaming = head.Status, isEventStream(head.Header["Content-Type"])
	if r.streaming {
		header.Set("Cache-Control", "no-cache")
		header.Set("X-Accel-Buffering", "no") // or nginx holds the chunks back
	}
	exposeHeaders(header)
	r.w.WriteHeader(head.Status)
}

func success(contentType string, body []byte) reply {
	return reply{Status: http.StatusOK, Header: map[string]string{"Content-Type": contentType}, Body: body}
}

// whole writes a JSON body as the answer.
func (r *response) whole(body []byte) error { return r.finish(success(jsonType, body)) }

// finish writes the rest of the answer, which is all of it if none has begun.
func (r *response) finish(rest reply) error {
	if r.status != 0 {
		return r.write(rest.Body)
	}
	r.w.Header().Set("Content-Length", strconv.Itoa(len(rest.Body)))
	r.writeHead(rest)
	r.err = r.transmit(rest.Body)
	return r.err
}

// begin sends the head of an answer that comes in pieces.
func (r *response) begin(head reply) {
	if r.status != 0 {
		return
	}
	r.writeHead(head)
	r.wake = make(chan struct{}, 1)
	r.wake <- struct{}{}
	r.flusher.Go(func() {
		headSent := false
		for range r.wake {
			r.lock()
			if len(r.pending) > 0 || !headSent {
				r.flush()
			}
			r.unlock()
			headSent = true
		}
	})
}

// write adds a piece to an answer that has begun.
func (r *response) write(piece []byte) error {
	r.lock()
	defer r.unlock()
	r.pending = append(r.pending, piece...)
	if len(r.pending) > maxPendingBytes {
		r.flush()
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return r.err
}

func (r *response) flush() {
	if r.err == nil {
		r.err = r.transmit(r.pending)
	}
	r.pending = r.pending[:0]
}

// close waits until all is written.
func (r *response) close() {
	if r.wake != nil {
		close(r.wake)
		r.flusher.Wait()
	}
}

// broken tells whether a write has failed.
func (r *response) broken() bool {
	r.lock()
	defer r.unlock()
	return r.err != nil
}
