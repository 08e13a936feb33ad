package chat

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// The profile's codes for a [Fault], as the authors' vLLM adapter has them.
const (
	CodeBackend    = "backend_error"
	CodeBrokenCall = "tool_call_stream_interrupted"
)

// Fault says why an answer is no success.
type Fault struct {
	Code, Message string
	// Report is the backend's own error, as JSON or as text, if it sent one.
	Report string
}

func (f *Fault) Error() string { return f.Message }

func backendFault(format string, args ...any) *Fault {
	return &Fault{Code: CodeBackend, Message: fmt.Sprintf(format, args...)}
}

func brokenCall(format string, args ...any) *Fault {
	return &Fault{Code: CodeBrokenCall, Message: fmt.Sprintf(format, args...)}
}

func reported(report string) *Fault {
	return &Fault{Code: CodeBackend, Message: "the backend reported an error", Report: report}
}

// MaxAnswerBytes bounds a whole chat, streamed or not.
const MaxAnswerBytes = 32 << 20

// The faults that have no details.
var (
	ErrTooLarge        = tooLarge(MaxAnswerBytes)
	ErrCut             = backendFault("the backend's stream ended before its answer did")
	ErrNoCompletion    = backendFault("the backend's answer is no chat completion")
	ErrCallInterrupted = brokenCall("the answer ended before the call did")
)

func tooLarge(limit int) *Fault { return backendFault("the backend's answer is above %d bytes", limit) }

// isError tells whether an object that has no choices is one of the forms in which backends report errors.
func isError(object gjson.Result) bool {
	saysSo := object.Get("object").Str == "error" || object.Get("type").Str == "error"
	explains := object.Get("message").Str != "" || !Empty(object.Get("detail")) || !Empty(object.Get("error"))
	return saysSo || explains
}

// ErrorIn returns the error that a whole answer reports in spite of its status, or nil.
func ErrorIn(answer gjson.Result) error {
	choices := answer.Get("choices")
	holdsError := !Empty(answer.Get("error")) || !Empty(choices.Get("#(error).error"))
	isOnlyError := Empty(choices) && isError(answer)
	if holdsError || isOnlyError {
		return reported(answer.Raw)
	}
	return nil
}

// Completion returns the chat completion with which body begins.
func Completion(body string) (gjson.Result, error) {
	var first json.RawMessage
	if json.NewDecoder(strings.NewReader(body)).Decode(&first) != nil {
		return gjson.Result{}, backendFault("%s: %.256s", ErrNoCompletion, body)
	}
	completion := gjson.ParseBytes(first)
	if err := ErrorIn(completion); err != nil {
		return completion, err
	}
	if !completion.Get("choices.0").IsObject() {
		return completion, ErrNoCompletion
	}
	return completion, nil
}

// failedFinish matches the finish reasons of a backend that gave up. Those of success are too many
// to list: eos, end_turn, stop_sequence and so on.
var failedFinish = regexp.MustCompile(`(?i)abort|cancel|error|fail|insufficient|malformed|timeout`)

// Unfinished says why a completion is no success, if it is none.
func Unfinished(completion gjson.Result) *Fault {
	for choice := range Objects(completion.Get("choices")) {
		finish := choice.Get("finish_reason").String()
		if failedFinish.MatchString(finish) {
			return backendFault("the backend gave up on its answer, with the finish reason %.64q", finish)
		}
		for call := range Objects(choice.Get("message.tool_calls")) {
			if fault := unfinishedCall(call, finish); fault != nil {
				return fault
			}
		}
	}
	return nil
}

// unfinishedCall says why a tool call must not be run. A custom tool has free text, and no arguments.
func unfinishedCall(call gjson.Result, finish string) *Fault {
	name, arguments := call.Get("function.name").Str, call.Get("function.arguments")
	switch kind := call.Get("type").Str; {
	case kind != "" && kind != "function" && name == "":
		return nil
	case name == "":
		return backendFault("the backend's answer holds a tool call without a name")
	case arguments.Type == gjson.JSON:
		return nil
	}
	return BrokenArguments(name, arguments.String(), finish)
}

// BrokenArguments takes blank arguments for those of a tool that has none, unless the tokens ran out.
func BrokenArguments(name, arguments, finish string) *Fault {
	switch {
	case json.Valid([]byte(arguments)):
		return nil
	case finish == "length":
		return brokenCall("the token limit cut the arguments of the tool call %.64q short", name)
	case strings.TrimSpace(arguments) == "":
		return nil
	}
	return brokenCall("the arguments of the tool call %.64q are cut short, or are no JSON", name)
}
