package openai

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"
)

// Model is one entry of a server's list of models.
type Model struct {
	ID string
	// Raw is the whole entry, with whatever else the backend says of the model.
	Raw json.RawMessage
}

// Models lists the models that the server has, or all servers of a pool. Its errors are those of [Client.Send]. A server that
// cannot list them gives an [*Error] with the Code "unsupported_operation".
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	if all, ok := c.fleet.models(ctx); ok {
		return all, nil
	}
	last, err := c.last(ctx, Request{Operation: ListModels, Body: struct{}{}})
	if err != nil {
		return nil, err
	}
	list := modelsIn(gjson.ParseBytes(last.Body))
	if !list.IsArray() {
		return nil, unsupportedOperation("the server's answer is no list of models")
	}
	var models []Model
	for entry := range objects(list) {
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
