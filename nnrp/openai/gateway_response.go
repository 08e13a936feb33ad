package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// done ends a stream of chunks.
const done = "[DONE]"

const (
	// writeTimeout is how long a caller may leave its answer unread, and so hold a slot of the server.
	writeTimeout    = time.Minute
	maxPendingBytes = 16 << 10
)

// response writes a gateway's answer. A stream's header waits for its first chunk, so that an
// earlier failure has its own status.
//
// The request's goroutine calls its methods. In a stream it only adds to pending, under mu, and a
// second goroutine writes that out, so chunks that arrive together share a write with no timer.
type response struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// multiplexed is set for HTTP/2, where a write deadline would end a model's silence too.
	multiplexed bool
	wake        chan struct{} // nil until a stream begins
	flusher     sync.WaitGroup

	mu      sync.Mutex
	pending []byte
	renewed time.Time // when the write deadline was last set
	err     error     // the caller can be told nothing more
}

// write ignores that a wrapped writer may have no deadlines, or no way to flush.
func (r *response) write(data []byte) error {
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

func (r *response) whole(status int, body []byte) error {
	r.w.Header().Set("Content-Type", "application/json")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	r.w.WriteHeader(status)
	r.err = r.write(body)
	return r.err
}

// oneLine keeps JSON from ending its event. There, a line's end can only be space.
var oneLine = strings.NewReplacer("\n", " ", "\r", " ")

func (r *response) streaming() bool { return r.wake != nil }

func (r *response) event(data string) error {
	if !r.streaming() {
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the chunks back
		r.wake = make(chan struct{}, 1)
		r.flusher.Go(func() {
			for range r.wake {
				r.mu.Lock()
				r.flush()
				r.mu.Unlock()
			}
		})
	}
	if strings.IndexByte(data, '\n') >= 0 || strings.IndexByte(data, '\r') >= 0 {
		data = oneLine.Replace(data)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(append(append(r.pending, "data: "...), data...), "\n\n"...)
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
	if r.err == nil && len(r.pending) > 0 {
		r.err = r.write(r.pending)
	}
	r.pending = r.pending[:0]
}

// close waits until all is written.
func (r *response) close() {
	if r.streaming() {
		close(r.wake)
		r.flusher.Wait()
	}
}

// fail sends the backend's own error if there is one, and otherwise OpenAI's form of ours.
func (r *response) fail(e *Error) {
	body, theirs := []byte(e.BackendBody), gjson.ParseBytes(e.BackendBody)
	// In a stream, clients know an error only by its field.
	wouldBeMissed := r.streaming() && empty(theirs.Get("error"))
	if theirs.Type != gjson.JSON || wouldBeMissed {
		cause := fields{"type": e.Type, "code": cmp.Or(e.BackendCode, e.Code), "message": e.Message, "param": nil}
		if e.Param != "" {
			cause["param"] = e.Param
		}
		all := rawFields(theirs)
		all["error"] = cause
		body, _ = json.Marshal(all) // its parts have been parsed
	}
	if r.streaming() {
		_ = r.event(string(body))
		return
	}
	if wait := headerValue(e.RetryAfter); wait != "" {
		r.w.Header().Set("Retry-After", wait)
	}
	_ = r.whole(e.httpStatus(), body)
}

// broken tells whether a write has failed.
func (r *response) broken() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err != nil
}
