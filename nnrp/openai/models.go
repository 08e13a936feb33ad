package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

// Model is one entry of a server's list of models.
type Model struct {
	ID string
	// Raw is the whole entry, with whatever else the backend says of the model.
	Raw json.RawMessage
}

// Models lists the models that the server has, or all servers of a pool. Its errors are those of
// [Client.Send]. A server that cannot list them gives an [*Error] with the Code "unsupported_operation".
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	if all, ok := c.fleet.models(ctx); ok {
		return all, nil
	}
	answer, err := c.Do(ctx, Request{Operation: ListModels})
	if err != nil {
		return nil, err
	}
	list := modelsIn(gjson.ParseBytes(answer))
	if !list.IsArray() {
		return nil, unsupportedOperation("the server's answer is no list of models")
	}
	var models []Model
	for entry := range chat.Objects(list) {
		if id := entry.Get("id").Str; id != "" {
			models = append(models, Model{ID: id, Raw: json.RawMessage(entry.Raw)})
		}
	}
	return models, nil
}

// modelsIn finds the list in an answer to models.list. Some backends send it bare.
func modelsIn(answer gjson.Result) gjson.Result {
	if answer.IsArray() {
		return answer
	}
	return answer.Get("data")
}

// listOf is OpenAI's answer to models.list.
func listOf(models []Model) []byte {
	entries := make([][]byte, len(models))
	for i, model := range models {
		entries[i] = model.Raw
	}
	return fmt.Appendf(nil, `{"object":"list","data":[%s]}`, bytes.Join(entries, []byte(",")))
}
