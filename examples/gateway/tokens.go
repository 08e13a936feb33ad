package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// countTokens charges a tenant for the tokens that it is sent, and holds a request to the tenant's MaxTokens.
func countTokens(charge func(t *tenant, tokens int), next nnrp.Handler) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		t := tenantOf(ctx)
		op.SetRequest(withTokenBudget(op.Request(), t.MaxTokens))
		m := &meter{limit: int(t.MaxTokens), openAI: isOpenAI(op.Request())}
		defer func() { charge(t, m.tokens()) }()
		op.Intercept(func(ctx context.Context, message nnrp.Message, send nnrp.SendFunc) error {
			if err := m.count(message); err != nil {
				return err
			}
			return send(ctx, message)
		})
		return next.ServeNNRP(ctx, op)
	}
}

// isOpenAI decodes the request as a worker will, so that no way of spelling it goes uncharged.
func isOpenAI(request nnrp.Request) bool {
	payloads, err := request.Payloads()
	if err != nil || len(payloads) != 1 {
		return false
	}
	var envelope struct {
		SchemaVersion string `json:"schema_version"`
	}
	err = json.Unmarshal(payloads[0].Data, &envelope)
	return err == nil && envelope.SchemaVersion == "openai-compatible/1"
}

// meter counts the tokens of one answer. It takes one partial result for one token; workers that batch
// them need another rule. In the OpenAI profile only deltas count, and the model's own count replaces theirs.
type meter struct {
	limit    int // 0 for none
	openAI   bool
	partials int
	reported int
}

// usage cannot match a model's text, whose quotes are escaped.
var usage = regexp.MustCompile(`"(?:completion|output)_tokens":\s*(\d+)`)

func (m *meter) count(message nnrp.Message) error {
	isToken, limit := message.Type == gen.MessagePartialResult, m.limit
	if m.openAI {
		body := bytes.Join(message.Body, nil)
		m.readUsage(body)
		isToken = isToken && bytes.Contains(body, []byte(`delta"`))
		if limit > 0 { // the worker keeps to the budget, and some deltas have no token; this stops one that does not
			limit = 2*limit + 16
		}
	}
	if !isToken {
		return nil
	}
	if limit > 0 && m.partials == limit {
		return &nnrp.DropError{Reason: gen.DropBudgetExceeded, Diagnostic: fmt.Sprintf("more than %d tokens", m.limit)}
	}
	m.partials++
	return nil
}

func (m *meter) readUsage(body []byte) {
	if !bytes.Contains(body, []byte(`_tokens"`)) { // as in nearly all, and far cheaper to find out
		return
	}
	for _, match := range usage.FindAllSubmatch(body, -1) {
		if tokens, err := strconv.Atoi(string(match[1])); err == nil {
			m.reported = max(m.reported, tokens)
		}
	}
}

func (m *meter) tokens() int {
	if m.reported > 0 {
		return m.reported
	}
	return m.partials
}

// withTokenBudget tells the worker of a limit, unless the client has asked for less.
func withTokenBudget(request nnrp.Request, limit uint32) nnrp.Request {
	budget := gen.BudgetMetadata{Flags: gen.BudgetReplace}
	if request.Budget != nil {
		budget = *request.Budget
	}
	if limit > 0 && (budget.TokenBudget == 0 || budget.TokenBudget > limit) {
		budget.TokenBudget, request.Budget = limit, &budget
	}
	return request
}
