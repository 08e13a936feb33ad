package chat

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// ResponseStep is what must be known of an event in a stream of OpenAI's Responses API, to pass it on.
type ResponseStep struct {
	Type string
	// Ends says that the stream may end here, with Response or with Err.
	Ends     bool
	Response gjson.Result
	Err      error
}

// ResponseStepOf reads no more of an event than its type, unless it ends the stream.
func ResponseStepOf(event Event) (step ResponseStep) {
	if event.IsObject {
		step.Type = gjson.Get(event.Data, "type").Str
	}
	switch step.Type {
	case "response.completed", "response.incomplete", "response.cancelled":
		step.Response = gjson.Get(event.Data, "response")
	case "response.failed":
		step.Response = gjson.Get(event.Data, "response")
		step.Err = reported(`{"error":` + cmp.Or(step.Response.Get("error").Raw, "null") + "}")
	case "error", "response.error":
		step.Err = reported(event.Data)
	case "":
		step.Err = event.Failure()
		if step.Err == nil && event.IsObject {
			step.Err = ErrorIn(gjson.Parse(event.Data))
		}
		step.Ends = step.Err != nil
		return step
	default:
		return step
	}
	step.Ends = true
	return step
}

// HasOutput tells whether the lines of an event, of a chat or of a response, hold anything that the model wrote.
func HasOutput(lines string) bool {
	_, data, _ := strings.Cut(lines, "data: ")
	event := NewEvent(data)
	if !event.IsObject {
		return false
	}
	var chunk Chunk
	return strings.HasSuffix(gjson.Get(data, "type").Str, ".delta") || chunk.Parse(data) == nil && chunk.hasOutput()
}
