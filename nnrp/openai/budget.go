package openai

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/internal/chat"
)

// withinBudget lowers a request's limits, so that all its choices together keep to budget. 0 is no budget.
func withinBudget(request json.RawMessage, limits []string, budget int64) (json.RawMessage, error) {
	if budget == 0 || len(limits) == 0 {
		return request, nil
	}
	// The request is written anew from its fields, so that a name that stands twice cannot mean another thing to the backend.
	fields := chat.RawFields(gjson.ParseBytes(request))
	field := func(name string) gjson.Result {
		raw, _ := fields[name].(json.RawMessage)
		return gjson.ParseBytes(raw)
	}
	choices := max(field("n").Int(), 1)
	share := budget / choices
	if share == 0 {
		e := invalidRequest("budget_exceeded", "a budget of %d tokens cannot have %d choices", budget, choices)
		e.Param = "n"
		return request, e
	}
	limited := false
	for _, name := range limits {
		asked := field(name)
		if asked.Type == gjson.Null {
			continue
		}
		limited = true
		isWithin := asked.Type == gjson.Number && asked.Num >= 1 && asked.Num <= float64(share) // to some backends, 0 and -1 are no limit
		if !isWithin {
			fields[name] = share
		}
	}
	if !limited {
		fields[limits[0]] = share
	}
	return marshal(fields)
}
