package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Streamer is what a [Client] sends over: a [*nnrp.Session], or a pool of them.
type Streamer interface {
	Stream(ctx context.Context, request nnrp.Request) iter.Seq2[nnrp.Event, error]
}

// Client sends the profile's requests. It is safe for concurrent use.
type Client struct{ fleet *fleet }

// NewClient returns a client that uses streamer, and never closes it.
func NewClient(streamer Streamer) *Client { return &Client{newFleet(streamer)} }

// Chat sends body, which is any value that marshals to OpenAI's chat request, with streaming off, and
// waits for the answer. Its errors are those of [Client.Send], and [ErrNoCompletion].
func (c *Client) Chat(ctx context.Context, body any) (Completion, error) {
	last, err := lastEvent(c.Send(ctx, Request{Body: streaming{body, false}}))
	if err != nil {
		return Completion{}, err
	}
	return last.Completion()
}

// Do sends a request of any operation, and waits for the whole answer, which is OpenAI's object for
// that operation. It is empty if the server sent none. Its errors are those of [Client.Send].
func (c *Client) Do(ctx context.Context, request Request) (json.RawMessage, error) {
	last, err := lastEvent(c.Send(ctx, request))
	return last.Body, err
}

func lastEvent(events iter.Seq2[Event, error]) (last Event, err error) {
	for event, err := range events {
		if err != nil {
			return Event{}, err
		}
		last = event
	}
	return last, nil
}

// ChatStream is [Client.Chat] with streaming on. It yields the answer's events as [Client.Send] does.
func (c *Client) ChatStream(ctx context.Context, body any) iter.Seq2[Event, error] {
	return c.Send(ctx, Request{Body: streaming{body, true}})
}

// Request is all that a submit of the profile can say.
type Request struct {
	// Operation defaults to [CreateChat].
	Operation string
	// ID, if set, names the request in the server's records.
	ID string
	// Body is marshalled to JSON as it is, so its own "stream" field decides whether deltas come.
	Body   any
	Policy Policy
	// Prepare, if set, may add a deadline, a trace context or other controls to the submit.
	Prepare func(*nnrp.Request)

	relayHTTP bool
	trace     trace
}

// Send submits a request when it is ranged over, and yields its events. The last is [Completed], or
// else comes with an error: an [*Error] from the profile, [nnrp.ErrCancelled], a [*nnrp.DropError],
// or that of the session. Leaving the loop early, or the end of ctx, cancels the request.
func (c *Client) Send(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		submit, err := request.encode()
		if err != nil {
			yield(Event{}, fmt.Errorf("openai: %w: %w", nnrp.ErrNotSent, err))
			return
		}
		answer := reader{judges: true}
		for message, err := range c.fleet.Stream(ctx, submit) {
			event, ok, err := answer.next(message, err)
			if !ok {
				continue
			}
			wantsMore := yield(event, err)
			if !wantsMore || err != nil || event.Type.ends() {
				return
			}
		}
	}
}

func (r Request) encode() (nnrp.Request, error) {
	if r.Operation == ListModels && r.Body == nil {
		r.Body = struct{}{} // the profile requires one
	}
	data, err := marshal(envelope[any]{
		SchemaVersion: schemaVersion, Operation: cmp.Or(r.Operation, CreateChat), RequestID: r.ID, Body: r.Body,
		Hints: hints{Policy: r.Policy, DropOnError: true, RelayHTTP: r.relayHTTP, Trace: r.trace},
	})
	if err != nil {
		return nnrp.Request{}, err
	}
	submit, err := nnrp.PayloadRequest(wrap(data))
	submit.AbandonWithCancel = true // the authors' vLLM adapter does not stop its task for a FRAME_CANCEL
	if err == nil && r.Prepare != nil {
		r.Prepare(&submit)
	}
	return submit, err
}

// streaming is a body with its "stream" field set.
type streaming struct {
	body any
	on   bool
}

func (s streaming) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(s.body)
	if err != nil {
		return nil, err
	}
	var body map[string]json.RawMessage
	if json.Unmarshal(data, &body) != nil || body == nil {
		return nil, errors.New("the body is no JSON object; pass JSON text as a json.RawMessage")
	}
	body["stream"] = fmt.Append(nil, s.on)
	if !s.on {
		delete(body, "stream_options") // servers refuse it without a stream
	}
	return json.Marshal(body)
}
