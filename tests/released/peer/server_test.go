//go:build released

package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// settings say which server to be.
type settings struct {
	Model  string // one of models, or none for a server that obeys orders
	Key    string // the credentials that a session needs, if any
	Limits nnrp.Limits

	Backend string // the URL of an OpenAI-compatible endpoint to front, in place of a model
}

var models = map[string]nnrp.Handler{
	"tensor": tensor.HandlerFunc(double), "chat": nnrp.HandlerFunc(parrot), "camera": nnrp.HandlerFunc(sumCamera),
}

func (s settings) handler() (nnrp.Handler, error) {
	switch {
	case s.Backend != "":
		return openai.NewHandler(s.Backend)
	case s.Model != "":
		return models[s.Model], nil
	}
	return &worker{tally: tally{Causes: map[string]int{}}, opened: make(chan struct{})}, nil
}

// serve prints its address. Then it drains when its input has a byte, or closes when that ends.
func serve(s settings) error {
	handler, err := s.handler()
	if err != nil {
		return err
	}
	options := []nnrp.ServerOption{nnrp.WithLimits(s.Limits), nnrp.WithCache(nnrp.CacheLimits{})}
	if s.Key != "" {
		options = append(options, nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
			if string(session.Credentials()) != s.Key {
				return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed, Diagnostic: "unknown key"}
			}
			return nil
		}))
	}
	server := nnrp.NewServer(handler, options...)
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(addresses[0])
	n, _ := os.Stdin.Read(make([]byte, 1))
	if n == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return server.Shutdown(ctx)
}

type action int

const (
	sum         action = iota // reply with the checksum of the payload
	echo                      // reply with the payload
	stream                    // send Count partials of Size bytes
	hold                      // wait for the context to end
	gather                    // sum, once Count handlers have run at once
	describe                  // reply with the controls
	nextControl               // reply with the type of the next control
	refuse                    // drop the request
	report                    // reply with the tally
)

// order is the first line of a request, and tells the handler what to do. The rest is its payload.
type order struct {
	Do          action
	After       time.Duration
	Count, Size int
}

// request does not copy the payload, so any number of requests can share one.
func (o order) request(payload ...[]byte) nnrp.Request {
	line, _ := json.Marshal(o) // cannot fail: it has only numbers
	request := nnrp.RawRequest(append(line, '\n'))
	request.BodyParts = payload
	return request
}

// tally is what a server's handlers have done, leaving out reports.
type tally struct {
	Started, Running, Partials int
	Causes                     map[string]int // why the contexts of those that held have ended
}

// controls is what came with a request.
type controls struct {
	DeadlineUnixMs  int64
	Priority        *gen.SchedulingMetadata
	Budget          *gen.BudgetMetadata
	Trace           *nnrp.TraceContext
	Labels          nnrp.Labels
	SessionOnServer uint32
}

// worker is the handler that obeys orders.
type worker struct {
	mu     sync.Mutex
	tally  tally
	opened chan struct{} // closed once enough handlers have gathered
	open   sync.Once
}

func (w *worker) note(change func(*tally)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.tally)
}

func (w *worker) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	line, payload, _ := bytes.Cut(op.Body(), []byte("\n"))
	var o order
	if err := json.Unmarshal(line, &o); err != nil {
		return err
	}
	if o.Do == report {
		var body []byte
		w.note(func(now *tally) { body, _ = json.Marshal(now) })
		return op.Reply(ctx, body)
	}
	w.note(func(now *tally) {
		now.Started++
		now.Running++
		if o.Do == gather && now.Running >= o.Count {
			w.open.Do(func() { close(w.opened) })
		}
	})
	defer w.note(func(now *tally) { now.Running-- })
	time.Sleep(o.After)
	body, err := w.obey(ctx, op, o, payload)
	if err != nil {
		return err
	}
	return op.Reply(ctx, body)
}

func (w *worker) obey(ctx context.Context, op *nnrp.Operation, o order, payload []byte) ([]byte, error) {
	switch o.Do {
	case echo:
		return payload, nil
	case stream:
		for i := range o.Count {
			if err := op.Partial(ctx, bytes.Repeat([]byte{byte(i)}, o.Size)); err != nil {
				return nil, err
			}
			w.note(func(now *tally) { now.Partials++ })
		}
	case hold:
		<-ctx.Done()
		w.note(func(now *tally) { now.Causes[causeName(context.Cause(ctx))]++ })
		return nil, ctx.Err()
	case gather:
		select {
		case <-w.opened:
		case <-ctx.Done():
		}
	case describe:
		return json.Marshal(controlsOf(ctx, op))
	case nextControl:
		event, err := op.NextControl(ctx)
		return []byte(event.Header.Type.String()), err
	case refuse:
		return nil, &nnrp.DropError{Reason: gen.DropBudgetExceeded, Retryable: true, Diagnostic: "not today"}
	}
	return checksum(payload), nil
}

func checksum(payload []byte) []byte {
	return fmt.Appendf(nil, "%d bytes, CRC %08x", len(payload), crc32.ChecksumIEEE(payload))
}

// causeName does not depend on an error's text, which may differ between the builds.
func causeName(cause error) string {
	names := map[string]error{"cancelled": nnrp.ErrCancelled, "aborted": nnrp.ErrAborted, "superseded": nnrp.ErrSuperseded, "expired": nnrp.ErrExpired}
	for name, known := range names {
		if errors.Is(cause, known) {
			return name
		}
	}
	return cause.Error()
}

func controlsOf(ctx context.Context, op *nnrp.Operation) controls {
	request := op.Request()
	c := controls{Priority: request.Priority, Budget: request.Budget, Trace: request.Trace, SessionOnServer: op.Session().ID()}
	c.Labels, _ = request.Labels() // a bare body has none
	if deadline, ok := ctx.Deadline(); ok {
		c.DeadlineUnixMs = deadline.UnixMilli()
	}
	return c
}

// double takes one row of x, and gives twice that as y.
func double(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
	x, err := tensor.Get[float32](inputs, "x", 1, tensor.Any)
	if err != nil {
		return nil, err
	}
	y := tensor.Make[float32](ctx, len(x))
	for i := range x {
		y[i] = 2 * x[i]
	}
	return tensor.Map{"y": tensor.New(y, 1, len(y))}, nil
}

// parrot says the last message again, word by word. It is too busy for a chat of more than one.
func parrot(ctx context.Context, op *nnrp.Operation) error {
	request, err := openai.ParseRequest(op.Request())
	w := openai.NewWriter(ctx, op, request)
	if err != nil {
		return w.End(err)
	}
	messages, err := request.Messages()
	if err != nil {
		return w.End(err)
	}
	if len(messages) != 1 {
		return w.End(&openai.Error{Status: 429, Message: "too busy"})
	}
	for word := range strings.SplitAfterSeq(messages[0].Content, " ") {
		if err := w.Text(word); err != nil {
			return w.End(err)
		}
	}
	return w.End(nil)
}

// sumCamera replies with the checksum of a tensor's camera block, which may come from the cache.
func sumCamera(ctx context.Context, op *nnrp.Operation) error {
	t, err := op.Tensor()
	if err != nil {
		return err
	}
	return op.Reply(ctx, checksum(t.Camera))
}
