package golink

import (
	"context"

	"github.com/nnrpgo/nnrp-go/internal/credit"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// meetServer takes note of what a server's session tag says, and returns the tag that sessions may believe.
func (l *link) meetServer(tag uint64) uint64 {
	if tag == message.ClientTag(l.config.KeepAlive) {
		return 0 // another SDK's server has only echoed ours
	}
	bodyBudget, isGo := message.ReadServerTag(tag)
	if isGo {
		l.goServer.Store(true)
		l.reader.DelayAcks()
	}
	if bodyBudget > 0 && l.credit.Load() == nil {
		l.credit.Store(credit.NewSpender(bodyBudget, func(m gen.BudgetMetadata) {
			l.send(gen.Header{}, gen.MsgBudgetUpdate.With(m)) // a failure ends the link
			l.baton.Resume()                                  // somebody must read the answer
		}))
	}
	return tag
}

// creditFor returns what these bodies need credit from, or nil if they need none.
func (l *link) creditFor(bodies driver.Bodies) *credit.Spender {
	if bodies.Large == 0 {
		return nil
	}
	return l.credit.Load()
}

func (ch *channel) TryEnter(bodies driver.Bodies) (wire.Room, bool) {
	if ch.link.creditFor(bodies) != nil {
		return nil, false
	}
	return ch.link.writer.TryEnter(bodies.Bytes)
}

func (ch *channel) Enter(ctx context.Context, stop <-chan struct{}, bodies driver.Bodies, leaves func() bool) (wire.Room, error) {
	l := ch.link
	spender := l.creditFor(bodies)
	if spender == nil {
		return l.writer.Enter(ctx, stop, bodies.Bytes)
	}
	if !spender.Affords(bodies.Large) {
		return nil, driver.ErrNoBodyBudget
	}
	l.config.Awaited.Add(1) // so that the link stays in reading, for the grant
	covered, err := spender.Wait(ctx, stop, bodies.Large, leaves)
	l.config.Awaited.Add(-1)
	if !covered {
		return nil, err
	}
	room, err := l.writer.Enter(ctx, stop, bodies.Bytes)
	if err != nil {
		spender.Done(bodies.Large, false)
		return nil, err
	}
	return func(used bool) {
		room.Leave(used)
		spender.Done(bodies.Large, used)
	}, nil
}

// Held is 0 unless something is queued, waits, or has credit.
func (l *link) Held() int {
	held := l.writer.Held()
	if spender := l.credit.Load(); spender != nil && !l.ended() {
		held += int(spender.Held())
	}
	return held
}
