package openai

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

// receiver passes a backend's successful response on to the client: a [chatReceiver] or a [carrier] as
// the profile's events, and a [relay] as it is.
type receiver interface {
	chat.Receiver
	// begin is called before the body is read.
	begin() error
	// end takes what [chat.Read] returned, ends the operation, and returns the handler's error.
	end(done bool, err error) error
}

// chatReceiver answers a chat.
type chatReceiver struct{ w *Writer }

func (chatReceiver) begin() error                   { return nil }
func (chatReceiver) Alive(string) error             { return nil }
func (r chatReceiver) Event(event chat.Event) error { return r.w.addEvent(event) }
func (r chatReceiver) Progress() chat.Progress      { return r.w.answer.Progress() }
func (r chatReceiver) Whole(body string) error      { return r.w.setWhole(body) }
func (r chatReceiver) end(_ bool, err error) error  { return r.w.End(err) }

// carrier answers any other operation. A streamed response's events have the form of the profile's, and pass unchanged.
type carrier struct {
	out  *sender
	body string // once the answer has ended
}

func (*carrier) begin() error       { return nil }
func (*carrier) Alive(string) error { return nil }

func (c *carrier) Event(event chat.Event) error {
	step := chat.ResponseStepOf(event)
	switch {
	case step.Err != nil:
		return step.Err
	case step.Ends:
		c.body = cmp.Or(step.Response.Raw, "{}")
	case step.Type != "" && c.out.request.Stream:
		return c.out.partial(chat.ValidUTF8([]byte(event.Data)))
	}
	return nil
}

func (c *carrier) Progress() chat.Progress {
	if c.body == "" {
		return chat.NotBegun
	}
	return chat.Finished
}

func (c *carrier) Whole(body string) error {
	answer, operation := gjson.Parse(body), c.out.request.operation
	isJSON := answer.Type == gjson.JSON && json.Valid([]byte(body))
	if err := chat.ErrorIn(answer); isJSON && err != nil {
		return err
	}
	// Some backends answer any path with a chat, or with a page.
	isOther := !isJSON || answer.Get("choices").Exists() || operation == ListModels && !modelsIn(answer).IsArray()
	if isOther {
		return unsupportedOperation("the backend's answer is not one to %s", operation)
	}
	c.body = body
	return nil
}

func (c *carrier) end(_ bool, err error) error {
	if err != nil {
		return c.out.fail(err, nil)
	}
	return c.out.complete([]byte(c.body), nil)
}
