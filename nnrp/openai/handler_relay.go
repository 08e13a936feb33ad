package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

// pieceBytes is the most of a whole body that one message has.
const pieceBytes = 256 << 10

// relay passes a backend's response to a gateway as a [reply], and judges nothing. It reads only for
// the usage, for an error, and to tell an end from a cut. It changes only a chat that did not come in
// the form that was asked for.
type relay struct {
	out     *sender
	handler *Handler
	head    reply
	began   bool   // the head has been sent
	piece   []byte // for reuse
	rest    []byte // of the body, for the last event
	summary summary
	failure error // that an event has told the caller of

	parsed   chat.Chunk
	endsLeft int64        // finish reasons that a chat is still to have, or 1 until a response has ended
	merged   *chat.Answer // a chat that was streamed unasked
}

// summary is the body of a relay's last event, for middleware, routing and logs.
type summary struct {
	ID    string          `json:"id,omitempty"`
	Usage json.RawMessage `json:"usage,omitempty"`
}

func newRelay(out *sender, handler *Handler, response *http.Response) *relay {
	r := &relay{out: out, handler: handler, head: handler.redactReply(headOf(response)), endsLeft: 1}
	if r.isChat() {
		r.endsLeft = max(gjson.GetBytes(out.request.Body, "n").Int(), 1)
	}
	return r
}

func (r *relay) isChat() bool { return r.out.request.operation == CreateChat }

// begin does not keep the caller of a stream waiting for a status that is known.
func (r *relay) begin() error {
	if r.out.request.Stream && isEventStream(r.head.Header["Content-Type"]) {
		return r.sendHead(streamType)
	}
	return nil
}

func (r *relay) sendHead(contentType string) error {
	if r.began {
		return nil
	}
	r.began, r.head = true, r.head.labelled(contentType)
	event, err := outcome{Type: relayHead, HTTP: &r.head}.encode()
	if err != nil {
		return err
	}
	return r.out.partial(event)
}

// newPiece begins a piece, to which the body's bytes are added before it is given to send.
func (r *relay) newPiece() []byte { return append(r.piece[:0], pieceMark) }

func (r *relay) send(contentType string, piece []byte) error {
	r.piece = piece
	if err := r.sendHead(contentType); err != nil {
		return err
	}
	return r.out.partial(piece)
}

// Alive sends a blank line in place of a comment if the caller expects JSON.
func (r *relay) Alive(comment string) error {
	switch {
	case !r.out.request.Stream:
		return r.send(jsonType, append(r.newPiece(), '\n'))
	case comment == "":
		return r.send(streamType, append(r.newPiece(), '\n'))
	}
	return r.send(streamType, append(append(r.newPiece(), comment...), "\n\n"...))
}

func (r *relay) Event(event chat.Event) (err error) {
	switch {
	case !r.isChat():
		event = r.readStep(event)
	case !r.out.request.Stream:
		return r.merge(event)
	case event.IsObject || event.Name == "error":
		err = r.readChunk(event)
	}
	if err != nil {
		return err
	}
	return r.send(streamType, event.Append(r.newPiece()))
}

// readChunk returns an error in place of its event, since backends have forms of them that OpenAI's clients would miss.
func (r *relay) readChunk(event chat.Event) error {
	isChunk, err := r.parsed.ParseEvent(event)
	if !isChunk || err != nil {
		return err
	}
	for i := range r.parsed.Deltas {
		if !chat.Empty(r.parsed.Deltas[i].Finish) {
			r.endsLeft--
		}
	}
	r.noteUsage(r.parsed.Usage)
	return nil
}

// readStep returns the event to send for one of a response.
func (r *relay) readStep(event chat.Event) chat.Event {
	step := chat.ResponseStepOf(event)
	if step.Ends {
		r.endsLeft = 0
		r.summarize(step.Response)
	}
	if step.Err != nil {
		r.failure = cmp.Or(r.failure, step.Err)
		event.Data = string(r.handler.redactBody([]byte(event.Data)))
	}
	return event
}

func (r *relay) summarize(answer gjson.Result) {
	r.summary.ID = answer.Get("id").Str
	r.noteUsage(answer.Get("usage"))
}

func (r *relay) noteUsage(usage gjson.Result) {
	if usage.IsObject() {
		r.summary.Usage = json.RawMessage(usage.Raw)
	}
}

func (r *relay) merge(event chat.Event) error {
	if r.merged == nil {
		r.merged = new(chat.Answer)
	}
	isChunk, err := r.parsed.ParseEvent(event)
	if !isChunk || err != nil {
		return err
	}
	return r.merged.Add(&r.parsed)
}

func (r *relay) Progress() chat.Progress {
	switch {
	case r.merged != nil:
		return r.merged.Progress()
	case r.isChat() && !r.out.request.Stream:
		return chat.NotBegun
	case r.endsLeft <= 0:
		return chat.Finished
	}
	return chat.Begun
}

func (r *relay) Whole(body string) error {
	wantsChunks := r.isChat() && r.head.Status == http.StatusOK
	if r.out.request.Stream && (wantsChunks || r.began) {
		return r.streamWhole(body)
	}
	answer, isObject := gjson.Parse(body), chat.NewEvent(body).IsObject
	if isObject {
		r.head = r.head.labelled(jsonType)
		r.summarize(answer)
	}
	if len(body) <= pieceBytes {
		r.rest = []byte(body)
		if isObject {
			r.failure = chat.ErrorIn(answer)
		}
		return nil
	}
	for start := 0; start < len(body); start += pieceBytes {
		piece := body[start:min(start+pieceBytes, len(body))]
		if err := r.send(r.head.Header["Content-Type"], append(r.newPiece(), piece...)); err != nil {
			return err
		}
	}
	return nil
}

// streamWhole gives a caller that reads events a body that has none.
func (r *relay) streamWhole(body string) error {
	if !r.isChat() {
		return r.Event(chat.NewEvent(body))
	}
	completion, err := chat.Completion(body)
	if err != nil {
		return err
	}
	r.rest = doneEvent()
	return r.Event(chat.NewEvent(chat.ChunkOf(completion)))
}

func doneEvent() []byte { return chat.NewEvent(chat.Done).Append(nil) }

// end keeps the last bytes for the last event, because a caller that has them may hang up.
func (r *relay) end(done bool, err error) error {
	switch {
	case err == nil && r.merged != nil:
		err = r.sendMerged()
	case done:
		r.rest, r.head = doneEvent(), r.head.labelled(streamType)
	}
	last := r.head
	last.Body = append([]byte{}, r.rest...)
	switch {
	case err == nil && r.failure == nil:
		body, _ := json.Marshal(r.summary) // its parts have been parsed
		return r.out.complete(body, &last)
	case err == nil:
		return r.fail(public(r.failure), last)
	case r.out.request.Stream:
		return r.fail(err, r.head.labelled(streamType)) // the caller has the backend's status, and the failure as an event
	}
	return r.out.fail(err, nil)
}

func (r *relay) sendMerged() error {
	whole, err := r.merged.Complete()
	if err != nil {
		return err
	}
	return r.Whole(string(chat.ValidUTF8(whole)))
}

func (r *relay) fail(err error, with reply) error {
	if told, ok := errors.AsType[*Error](err); ok {
		failure := *told
		failure.reply = &with
		err = &failure
	}
	return r.out.fail(err, nil)
}
