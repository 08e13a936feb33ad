package openai

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// reader turns the messages of one operation into the profile's events.
type reader struct {
	judges bool // an answer that the backend did not finish is to be a failure
	begun  bool
	exact  bool   // the server is a Writer, which passes on every chunk and judges its own answer
	fault  *Error // why the answer of another server is no success, whatever it says at the end
	held   *Event // an error event that came ahead of its drop
}

// isExact is shown each partial result, and goes by the first.
func (r *reader) isExact(partial []byte) bool {
	if !r.begun {
		r.begun, r.exact = true, gjson.GetBytes(partial, chat.EveryChunk).Bool()
	}
	return r.exact
}

// next reports false for a message that gives no event, such as progress.
func (r *reader) next(message nnrp.Event, streamErr error) (event Event, ok bool, err error) {
	data, partial := message.Partial()
	result, ended := message.Result()
	switch {
	case streamErr != nil:
		return Event{}, true, streamErr
	case partial:
		r.isExact(data)
		event, err = parseEvent(data)
		if event.Type == Failed {
			r.held = new(event)
			return Event{}, false, nil
		}
	case ended:
		event, err = r.terminalOf(result)
	default:
		return Event{}, false, nil
	}
	if err == nil && r.judges && !r.exact {
		event = r.judge(event)
	}
	return event, true, cmp.Or(err, event.err())
}

// judge turns a success into a failure if the backend did not finish. The authors' adapter reports
// an aborted answer and cut arguments as complete.
func (r *reader) judge(event Event) Event {
	if len(event.Chunk) > 0 {
		r.fault = cmp.Or(r.fault, errorOf(chat.Unfinished(gjson.ParseBytes(event.Chunk))))
	}
	switch event.Type {
	case ToolCallFailed:
		r.fault = cmp.Or(r.fault, event.Error, errorOf(chat.ErrCallInterrupted))
	case ToolCallCompleted:
		finish := gjson.GetBytes(event.Chunk, "choices.0.finish_reason").Str
		if fault := errorOf(chat.BrokenArguments(event.Name, event.Arguments, finish)); fault != nil {
			r.fault = cmp.Or(r.fault, fault)
			return failedForm(event, ToolCallFailed, *fault)
		}
	case Completed:
		if fault := cmp.Or(r.fault, errorOf(chat.Unfinished(gjson.ParseBytes(event.Body)))); fault != nil {
			return failedForm(event, Failed, *fault)
		}
	}
	return event
}

func failedForm(event Event, kind EventType, cause Error) Event {
	raw := chat.RawFields(gjson.ParseBytes(event.Raw))
	raw["type"], raw["error"] = kind, &cause
	event.Type, event.Error = kind, &cause
	event.Raw, _ = json.Marshal(raw) // its parts have been parsed
	return event
}

func (r *reader) terminalOf(result nnrp.Result) (Event, error) {
	err := result.Err()
	drop, _ := errors.AsType[*nnrp.DropError](err)
	if r.held == nil && drop != nil {
		if event, _ := parseEvent([]byte(drop.Diagnostic)); event.Type == Failed {
			r.held = &event
		}
	}
	if r.held != nil {
		if r.held.Error != nil {
			r.held.Error.drop = drop
		}
		return *r.held, nil
	}
	if err != nil {
		return Event{}, err
	}
	payloads, err := result.Payloads()
	hasNoPayloads := err == nil && len(payloads) == 0
	if len(result.Body()) == 0 || hasNoPayloads {
		return Event{Type: Completed}, nil
	}
	data, err := unwrap(payloads, err)
	if err != nil {
		return Event{}, violation("the result is unreadable: %w", err)
	}
	event, err := parseEvent(data)
	if err == nil && !event.Type.ends() {
		err = violation("the result is a %.64q, which ends no request", event.Type)
	}
	return event, err
}
