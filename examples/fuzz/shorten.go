// Package shorten is a small handler with a planted bug, and the fuzz target that finds it:
//
//	go test ./examples/fuzz -planted
package shorten

import (
	"context"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// planted brings the bug back.
var planted bool

// Shorten answers with words from all over the request's text, as many as its token budget allows.
func Shorten(ctx context.Context, op *nnrp.Operation) error {
	request := op.Request()
	text, err := request.Text()
	if err != nil {
		return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "send text"}
	}
	words, step := strings.Fields(text), 1
	// The bug is to forget that a budget may limit something else, and leave its tokens at 0.
	if budget := request.Budget; budget != nil && (budget.TokenBudget > 0 || planted) {
		step = 1 + len(words)/int(budget.TokenBudget)
	}
	var kept []string
	for i := 0; i < len(words); i += step {
		kept = append(kept, words[i])
	}
	metadata, body := nnrp.TokenResult(strings.Join(kept, " "))
	return op.SendResult(ctx, metadata, body)
}
