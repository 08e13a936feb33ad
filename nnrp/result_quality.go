package nnrp

import (
	"context"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Quality is the shortcuts that went into a result. The zero Quality is that of a fresh result, made in full.
type Quality struct {
	// ReusedFrameID is set if the result is stale: it was made for that earlier frame of the session. See [Operation.FrameID].
	ReusedFrameID uint32
	// Degraded says that it was made in a cheaper way, such as by a smaller model.
	Degraded bool
}

// Quality tells whether a successful result is stale or degraded, by its class or by its flags.
func (r Result) Quality() Quality {
	m := r.Metadata()
	return Quality{
		ReusedFrameID: m.ReusedFrameID,
		Degraded:      m.ResultClass == gen.ResultClassDegraded || m.ResultFlags.Has(gen.ResultFallback),
	}
}

// SetQuality marks the result that the handler goes on to send, by Reply or in any other way. A later call replaces
// an earlier one. Whether the client allows the shortcut, in its request's BudgetPolicy, is for the handler to heed.
func (op *Operation) SetQuality(quality Quality) {
	x := op.extras()
	if x.quality.Swap(&quality) != nil {
		return
	}
	op.Intercept(func(ctx context.Context, m Message, send SendFunc) error {
		if result, ok := gen.MsgResultPush.From(m.Type, m.Metadata); ok {
			m.Metadata = x.quality.Load().mark(result, op.metadata.BudgetPolicy)
		}
		return send(ctx, m)
	})
}

// mark adds the quality to a result's metadata. A result has one class, so flags say what that cannot.
func (q Quality) mark(m gen.ResultPushMetadata, allowed gen.BudgetPolicy) gen.ResultPushMetadata {
	add := func(class gen.ResultClass, flag gen.ResultFlags, shortcut gen.BudgetPolicy) {
		if m.ResultClass == gen.ResultClassComplete {
			m.ResultClass = class
		}
		m.ResultFlags |= flag
		m.AppliedBudgetPolicy |= shortcut & allowed
	}
	if q.Degraded {
		add(gen.ResultClassDegraded, gen.ResultFallback, gen.BudgetAllowDegraded)
	}
	if q.ReusedFrameID != 0 {
		add(gen.ResultClassStaleReuse, gen.ResultStale, gen.BudgetAllowStaleReuse)
		m.ReusedFrameID = q.ReusedFrameID
	}
	return m
}
