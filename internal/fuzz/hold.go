package fuzz

import (
	"errors"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// splitPause is the time that a server has to read the first part of a split packet by itself.
const splitPause = 10 * time.Millisecond

// hold sends a case at its stage, and returns the server's reaction. The conversation then goes on to
// its end: since a server takes a session's packets in order, the close's ack shows that it has seen the case.
func (t *talk) hold(c Case, patience time.Duration, patient bool) reaction {
	t.reaction, t.current = reaction{}, c
	t.sendCase(patient)
	leavesPacketOpen := c.SentBytes > 0 || slices.ContainsFunc(c.Packets, func(p Packet) bool { return p.raw().Rule() == rawpacket.RuleLength })
	ends := leavesPacketOpen || slices.ContainsFunc(c.Packets, mayEnd) || !t.run.habits.acksClose
	t.awaitReaction(patience, func() bool {
		saidNo := t.reaction.no.force != none
		hasReacted := len(c.Packets) == 1 && (saidNo || t.reaction.took != "" && c.Want != Accept)
		nothingIsOwed := t.unanswered <= 0 && !t.live
		// Only a silence gains by a second look.
		nothingToWaitFor := nothingIsOwed && (t.reaction.took != "" || !ends && !patient)
		return hasReacted || nothingToWaitFor
	})
	if c.Want == Accept && patience == t.run.Wait && t.cancelOverdue() {
		ends = true
	}
	if !t.over && !ends {
		t.conclude()
	}
	t.reaction.unanswered = t.ledger.unanswered(time.Now().Add(-t.run.Wait / 2))
	return t.reaction
}

func (t *talk) sendCase(patient bool) {
	c := t.current
	var submit, data []byte
	if c.After == AfterSubmit {
		submit = t.prepare(t.liveSubmit(), false)
	}
	t.unanswered = 0
	for _, p := range c.Packets {
		if _, isQuestion := answerTo(p.raw().Type()); isQuestion {
			t.unanswered++
		}
		data = append(data, t.prepare(p.raw(), true)...)
	}
	pause := splitPause
	if patient {
		pause = minQuiet
	}
	writes := c.Writes(data)
	t.write(slices.Concat(submit, writes[0]))
	for _, write := range writes[1:] {
		time.Sleep(pause)
		t.write(write)
	}
	if c.SentBytes > 0 {
		wire.CloseWrite(t.conn)
	}
}

// awaitReaction gives a submit longer while other cases' submits are slow, since they may be ahead of it in the server's queue.
func (t *talk) awaitReaction(patience time.Duration, done func() bool) {
	start, slowest := time.Now(), &t.run.slowestReply
	if !t.current.submits() {
		t.await(patience, done)
		return
	}
	limit := func() time.Duration { return min(patience+2*time.Duration(slowest.Load()), t.run.Wait) }
	hasCome := func() bool { return done() || !t.reaction.isSilent() }
	for came := false; !came && time.Since(start) < limit() && t.run.ctx.Err() == nil; {
		came = t.await(limit()-time.Since(start), hasCome)
	}
	if waited := int64(time.Since(start)); t.reaction.took != "" && waited > slowest.Load() {
		slowest.Store(waited) // a store that is lost to another only costs that one's gain
	}
	t.await(limit()-time.Since(start), done)
}

// cancelOverdue cancels the case's operations that have no terminal, and reports whether there were any. A terminal
// that then comes shows that the server was still at work. Nothing else that it says of the cancel counts.
func (t *talk) cancelOverdue() bool {
	overdue := t.ledger.open().where(func(d *debt) bool { return d.ofCase && d.header.Type == gen.MessageFrameSubmit })
	if t.over || len(overdue) == 0 || t.reaction.no.force != none {
		return false
	}
	before := t.reaction
	for _, d := range overdue {
		t.send(Bind(t.run.suite.twins[gen.MessageCancel], d.header.SessionID, d.header.FrameID, operationOf(d.packet)))
	}
	t.await(secondLook*minQuiet, func() bool { return len(overdue.open()) == 0 })
	t.reaction = before
	return true
}

// closeSession closes any one session, and opens one first if there is none.
func (t *talk) closeSession() error {
	for id := range t.open {
		t.session = id
	}
	return t.reach(AfterClose)
}

// conclude takes the conversation to its end.
func (t *talk) conclude() {
	err := t.closeSession()
	// A packet outside the session may be handled apart from it, but not later than the next open.
	isOutside := func(p Packet) bool { return p.raw().Header().SessionID != liveSession }
	if err == nil && t.current.After.reaches(AfterOpen) && slices.ContainsFunc(t.current.Packets, isOutside) {
		err = t.closeSession()
	}
	if errors.Is(err, errSilence) {
		t.reaction.fault, t.reaction.faultDetail = Hung, "afterwards there was "+err.Error()
	}
}
