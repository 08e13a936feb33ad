package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// ErrNoCompletion reports that there is no whole answer to read: a server may succeed without one.
var ErrNoCompletion = errors.New("openai: the server sent no completion")

// Completion reads the Body of a [Completed] event.
func (e Event) Completion() (Completion, error) {
	if !gjson.GetBytes(e.Body, "choices").IsArray() { // the authors' adapter ends a stream with a mere status
		return Completion{}, ErrNoCompletion
	}
	c := Completion{Raw: e.Body}
	if err := json.Unmarshal(e.Body, &c); err != nil {
		return c, fmt.Errorf("openai: reading the completion: %w", err)
	}
	return c, nil
}

// Completion is the common part of a whole answer.
type Completion struct {
	ID      string   `json:"id"`
	Model   string   `json:"model"`
	Choices []Choice `json:"choices"`
	Usage   Usage    `json:"usage"`
	// Raw is the whole object, to unmarshal into a fuller type.
	Raw json.RawMessage `json:"-"`
}

// Text is the content of the first choice, if any.
func (c Completion) Text() string {
	if len(c.Choices) == 0 {
		return ""
	}
	return c.Choices[0].Message.Content
}

// Choice is one of the alternative answers to a request.
type Choice struct {
	Index        int     `json:"index"`
	Message      Message `json:"message"`
	FinishReason string  `json:"finish_reason"`
}

// Usage counts the tokens of a request.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

// UnmarshalJSON also takes the profile's own names, input_tokens and output_tokens.
func (u *Usage) UnmarshalJSON(data []byte) error {
	type plain Usage
	var both struct {
		plain
		Input  int `json:"input_tokens"`
		Output int `json:"output_tokens"`
	}
	err := json.Unmarshal(data, &both)
	*u = Usage{cmp.Or(both.PromptTokens, both.Input), cmp.Or(both.CompletionTokens, both.Output), both.TotalTokens}
	return err
}

// failedFinish matches the finish reasons of a backend that gave up. Those of success are too many
// to list: eos, end_turn, stop_sequence and so on.
var failedFinish = regexp.MustCompile(`(?i)abort|cancel|error|fail|insufficient|malformed|timeout`)

// unfinished says why a completion is no success, if it is none.
func unfinished(completion gjson.Result) *Error {
	for choice := range objects(completion.Get("choices")) {
		finish := choice.Get("finish_reason").String()
		if failedFinish.MatchString(finish) {
			return backendError("the backend gave up on its answer, with the finish reason %.64q", finish)
		}
		for call := range objects(choice.Get("message.tool_calls")) {
			if fault := unfinishedCall(call, finish); fault != nil {
				return fault
			}
		}
	}
	return nil
}

// unfinishedCall says why a tool call must not be run. A custom tool has free text, and no arguments.
func unfinishedCall(call gjson.Result, finish string) *Error {
	name, arguments := call.Get("function.name").Str, call.Get("function.arguments")
	switch kind := call.Get("type").Str; {
	case kind != "" && kind != "function" && name == "":
		return nil
	case name == "":
		return backendError("the backend's answer holds a tool call without a name")
	case arguments.Type == gjson.JSON:
		return nil
	}
	return brokenArguments(name, arguments.String(), finish)
}

// brokenArguments takes blank arguments for those of a tool that has none, unless the tokens ran out.
func brokenArguments(name, arguments, finish string) *Error {
	switch {
	case json.Valid([]byte(arguments)):
		return nil
	case finish == "length":
		return toolCallInterrupted("the token limit cut the arguments of the tool call %.64q short", name)
	case strings.TrimSpace(arguments) == "":
		return nil
	}
	return toolCallInterrupted("the arguments of the tool call %.64q are cut short, or are no JSON", name)
}
