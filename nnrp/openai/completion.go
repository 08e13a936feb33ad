package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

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
