package fuzz

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// A silence means something once it has lasted minQuiet, and quietTrips times the server's last open and close.
	minQuiet   = 100 * time.Millisecond
	quietTrips = 8
	// secondLook is how much longer a silence must last to confirm a finding.
	secondLook = 3
)

// habits is how the server behaves when nothing is wrong.
type habits struct {
	acksClose  bool
	endsWork   bool          // an operation ends within the wait
	usualDrop  denial        // how, if not with a result
	alone      bool          // a bystander's connection cannot be kept open
	room       int           // how many cases can run side by side
	inFlight   uint16        // how many operations a session may have
	misanswer  *misanswer    // one that even an ordinary conversation gets
	roundTrip  time.Duration // of the latest open and close
	firstReply time.Duration // to a submit
}

// learnHabits holds a few ordinary conversations, and then builds the suite.
func (r *run) learnHabits() error {
	// The cases have two operations at once, but a server may refuse a session that asks for that many.
	var firstErr, err error
	for _, open := range []gen.SessionOpenMetadata{openFor(gen.ProfileToken, 2), openFor(gen.ProfileToken, 1), openFor(gen.ProfileTensor, 2), openFor(gen.ProfileTensor, 1)} {
		r.own = ownPackets(open, r.Submit, r.Body)
		err = r.converse(AfterOpen, r.timeSubmit)
		firstErr = cmp.Or(firstErr, err)
		if err == nil || errors.Is(err, errSilence) {
			break
		}
	}
	if err != nil {
		return firstErr
	}
	r.suite = newSuite(r.own)
	r.habits.endsWork = r.converse(AfterResult, func(t *talk) {
		r.habits.usualDrop = t.reaction.no
		_ = t.ask(gen.MessageSessionClose)
	}) == nil
	// Some small servers take one connection at a time.
	r.habits.alone, r.habits.room = !r.habits.acksClose, 1
	if r.checkWatch() != nil || r.converse(AfterHello, func(*talk) {}) != nil {
		r.habits.alone = true
		r.dropWatch()
		return r.checkWatch()
	}
	if r.Jobs > 1 && !r.habits.alone {
		r.habits.room = r.measureRoom(r.Jobs)
		r.width = r.habits.room
	}
	return nil
}

func (r *run) timeSubmit(t *talk) {
	start := time.Now()
	t.current = sequence("", Accept, AfterOpen, r.own[gen.MessageFrameSubmit])
	t.send(r.own[gen.MessageFrameSubmit])
	if t.await(r.Wait, func() bool { return !t.reaction.isSilent() }) {
		r.habits.firstReply = time.Since(start)
	}
	r.habits.acksClose = t.ask(gen.MessageSessionClose) == nil
	r.habits.misanswer = t.reaction.misanswer
	r.habits.inFlight = min(t.inFlight, gen.MsgSessionOpen.Read(r.own[gen.MessageSessionOpen].Meta()).MaxInFlightOperations)
}

// converse reaches a stage on a new connection, and calls then.
func (r *run) converse(stage Stage, then func(*talk)) error {
	t, err := r.connect()
	if err != nil {
		return err
	}
	defer t.close()
	if err = t.reach(stage); err == nil {
		then(t)
	}
	return err
}

func (r *run) connect() (t *talk, err error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.Wait)
	defer cancel()
	err = route.Redial(ctx, func() (err error) {
		t, err = r.dial()
		return err
	})
	return t, err
}

// checkWatch opens and closes a session on the bystander's connection.
func (r *run) checkWatch() (err error) {
	if r.watch == nil {
		r.watch, err = r.connect()
		if err != nil {
			return err
		}
	}
	start, stage := time.Now(), AfterOpen
	if r.habits.acksClose {
		stage = AfterClose
	}
	if err = r.watch.reach(stage); err == nil {
		r.habits.roundTrip = time.Since(start)
	}
	if err != nil || r.habits.alone {
		r.dropWatch()
	}
	return err
}

func (r *run) dropWatch() {
	if r.watch != nil {
		r.watch.close()
		r.watch = nil
	}
}

// finish closes what is open.
func (r *run) finish() {
	r.dropWatch()
	r.closing.Wait()
}

// observe runs one case alone, and then makes sure that the server still serves others.
func (r *run) observe(c Case, patient bool) (seen reaction) {
	patience := r.patience(c, patient)
	if r.stopped != nil {
		return reaction{fault: Unknown, faultDetail: "not tried, as the server had stopped"}
	}
	// A server with little room may not yet have freed what the last case held.
	mayPass := func(err error) bool { return !errors.Is(err, errSilence) }
	err := route.RetryBriefly(r.ctx, mayPass, func() error {
		return r.converse(c.After, func(t *talk) { r.last, seen = &c, t.hold(c, patience, patient) })
	})
	if err != nil {
		seen = reaction{fault: Unknown, faultDetail: "not tried: " + err.Error()}
	}
	harm := r.checkWatch()
	if harm == nil {
		return seen
	}
	gone := r.awaitRestart()
	// With no bystander, a refusal that passes shows only that the server's one place was still taken.
	if gone == nil && r.habits.alone && mayPass(harm) {
		return seen
	}
	blame := reaction{fault: verdictOfHarm(harm), faultDetail: "afterwards another connection was lost, as in a restart: " + harm.Error()}
	if blame.fault == Hung {
		blame.faultDetail = "afterwards another connection had " + harm.Error()
	}
	if gone != nil {
		r.stop(c, harm, gone)
		blame.faultDetail = r.stopped.Detail
	}
	if r.last == &c {
		return blame
	}
	return seen
}

// awaitRestart gives a server that is being restarted the wait to come back.
func (r *run) awaitRestart() error {
	for start := time.Now(); ; time.Sleep(minQuiet) {
		if err := r.checkWatch(); err == nil || time.Since(start) > r.Wait || r.ctx.Err() != nil {
			return err
		}
	}
}

// patience is how long to wait for the reaction to a case.
func (r *run) patience(c Case, patient bool) time.Duration {
	quiet := max(minQuiet, quietTrips*r.habits.roundTrip)
	if c.submits() {
		quiet += 2 * r.habits.firstReply
	}
	if patient {
		quiet *= secondLook
	}
	isOwed := func(p Packet) bool { return r.owesAnswer(c, p.raw().Type()) }
	_, isQuestion := answerTo(c.Packets[0].raw().Type())
	showsIfItAnswers := isQuestion && r.isTwin(c) && !patient
	if showsIfItAnswers || slices.ContainsFunc(c.Packets, isOwed) {
		return r.Wait
	}
	return min(quiet, r.Wait)
}

// redact keeps a server that echoes the credentials from putting them in a report.
func (r *run) redact(text []byte) string {
	if len(r.Credentials) == 0 {
		return string(text)
	}
	return string(bytes.ReplaceAll(text, r.Credentials, []byte("[credentials]")))
}
