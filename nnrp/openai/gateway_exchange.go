package openai

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// exchange is one request through a gateway. A server answers it in one of three ways: a [Handler] with
// a [reply]; a [Writer], or a Handler of an earlier release, with events that carry every chunk; and any
// other with events from which the answer is rebuilt.
type exchange struct {
	out       *response
	operation string
	streamed  bool
	from      reader
	relayed   bool            // the head of a reply has come
	rebuilt   *chat.Rebuilder // for a chat
	event     []byte          // for reuse

	// For the log.
	id, model, replica string
	start              time.Time
	firstToken         time.Duration
	usage              gjson.Result
	code               string // of a failure
	hidden             error  // its cause, if the caller was not told that
}

// relay passes on the answer to the request with this body.
func (x *exchange) relay(body []byte, messages iter.Seq2[nnrp.Event, error]) error {
	x.model, x.streamed = gjson.GetBytes(body, "model").Str, gjson.GetBytes(body, "stream").Bool()
	for message, err := range messages {
		if data, partial := message.Partial(); partial {
			passed, err := x.pass(data)
			if err != nil {
				return err
			}
			if passed {
				continue
			}
		}
		event, ok, err := x.from.next(message, err)
		switch {
		case !ok:
		case event.Type == Completed:
			return x.complete(body, event)
		case event.Type == Failed:
			return x.failed(event, err)
		case err != nil:
			return err
		default:
			if err := x.add(body, event); err != nil {
				return err
			}
		}
	}
	return public(chat.ErrCut)
}

// pass writes a partial result that needs no parsing, as nearly all of our own servers' do.
func (x *exchange) pass(data []byte) (passed bool, err error) {
	if x.relayed && len(data) > 0 && data[0] == pieceMark {
		return true, x.write(data[1:])
	}
	if !x.streamed || !x.from.isExact(data) {
		return false, nil
	}
	chunk := gjson.GetBytes(data, "openai_chunk")
	if !chunk.IsObject() {
		return false, nil
	}
	return true, x.writeChunk(chunk.Raw)
}

func (x *exchange) write(piece []byte) error {
	if x.firstToken == 0 && x.out.streaming && chat.HasOutput(string(piece)) {
		x.firstToken = time.Since(x.start)
	}
	return x.out.write(piece)
}

func (x *exchange) writeChunk(chunk string) error {
	return x.writeEvent(chat.Event{Data: chunk, IsObject: true})
}

func (x *exchange) writeEvent(event chat.Event) error {
	if x.out.status == 0 {
		x.out.begin(success(streamType, nil))
	}
	x.event = event.Append(x.event[:0])
	return x.write(x.event)
}

// add takes an event that does not end the request.
func (x *exchange) add(request []byte, event Event) error {
	if event.Type == relayHead {
		head := replyIn(event)
		if head == nil {
			return violation("the head of its response is unreadable")
		}
		x.relayed = true
		x.out.begin(*head)
		return nil
	}
	if event.Type == UsageReport {
		x.usage = gjson.GetBytes(event.Raw, "usage")
	}
	switch {
	case x.from.exact || x.relayed:
		return nil
	case x.operation == CreateChat:
		return public(x.rebuilder(request).Add(gjson.ParseBytes(event.Raw)))
	case x.streamed && printable(string(event.Type)):
		return x.writeEvent(chat.Event{Name: string(event.Type), Data: string(event.Raw), IsObject: true})
	}
	return nil
}

func (x *exchange) rebuilder(request []byte) *chat.Rebuilder {
	switch {
	case x.rebuilt != nil:
	case x.streamed:
		x.rebuilt = chat.NewRebuilder(request, x.writeChunk)
	default:
		x.rebuilt = chat.NewRebuilder(request, nil)
	}
	return x.rebuilt
}

func (x *exchange) complete(request []byte, last Event) (err error) {
	x.noteUsage(last)
	body := []byte(last.Body)
	if rest := replyIn(last); rest != nil {
		return x.out.finish(*rest)
	}
	if x.operation == CreateChat && !x.from.exact {
		body, err = x.rebuilder(request).End(body)
	}
	switch {
	case err != nil:
		return public(err)
	case x.streamed && x.operation == CreateChat:
		return x.writeEvent(chat.NewEvent(chat.Done))
	case len(body) == 0:
		return ErrNoCompletion
	case x.streamed && x.operation == CreateResponse:
		return x.writeEvent(chat.Event{Name: string(Completed), Data: fmt.Sprintf(`{"type":%q,"response":%s}`, Completed, body), IsObject: true})
	}
	return x.out.whole(body)
}

func (x *exchange) noteUsage(last Event) {
	if usage := gjson.GetBytes(last.Body, "usage"); usage.IsObject() {
		x.usage = usage
	}
}

// failed lets an answer stand that a [Writer] has judged, such as one with cut tool arguments. To OpenAI's
// clients it is a success, and they would answer a failure by running the chat again.
func (x *exchange) failed(last Event, err error) error {
	told, _ := errors.AsType[*Error](err)
	x.noteUsage(last)
	switch {
	case !x.streamed && gjson.GetBytes(last.Body, "choices.0").IsObject():
		return x.out.whole(last.Body)
	case x.out.streaming && x.from.exact && told.Code == chat.CodeBrokenCall:
		return x.writeEvent(chat.NewEvent(chat.Done))
	}
	told.reply = replyIn(last)
	return told
}
