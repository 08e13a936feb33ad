package clientfuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// startLimit is how long a command may take to connect, on top of the target's Wait. It may have to compile first.
const startLimit = time.Minute

var errOutOfTime = errors.New("out of time")

// trial is one run of the command against a server of its own.
type trial struct {
	*exit
	sighting
	killed   bool          // for taking too long
	patience time.Duration // what it was given once it had connected
	talked   time.Duration // what it took of that
	took     time.Duration // from its start
}

// try returns an error only if the machine could not run the command, or the run's context has ended.
func (r *run) try(c fuzz.Case, patience time.Duration) (*trial, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(r.ctx)
	clock := time.AfterFunc(startLimit+r.Wait, func() { stop(errOutOfTime) })
	defer clock.Stop()
	var connected time.Time
	s := &server{play: c, firstPlayed: r.honest.requests, onConnect: func() {
		connected = time.Now()
		clock.Reset(patience)
	}}
	served := make(chan struct{})
	go func() {
		defer close(served)
		s.serve(ctx, listener)
	}()
	start := time.Now()
	exit, err := execute(ctx, r.Command, listener.Addr().(*net.TCPAddr).Port)
	stop(nil)
	<-served
	switch {
	case r.ctx.Err() != nil:
		return nil, r.ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrCommand, err)
	}
	killed := errors.Is(context.Cause(ctx), errOutOfTime)
	return &trial{exit: exit, sighting: s.seen, killed: killed, patience: patience, talked: time.Since(connected), took: time.Since(start)}, nil
}

func (t *trial) succeeded() bool { return !t.killed && t.state.Success() }

// printed tells whether the command showed the result of its nth request.
func (t *trial) printed(n int) bool { return bytes.Contains(t.stdout.data, resultText(n)) }

// ErrCommand reports a command that does not keep to the contract, so that its runs would show nothing.
var ErrCommand = errors.New("the command cannot be tested")

// meetCommand runs the command against an honest server, and keeps what it does there.
func (r *run) meetCommand() error {
	// The first run is often the slowest, and no case is waiting on it.
	t, err := r.try(fuzz.Case{}, 5*r.Wait)
	if err != nil {
		return err
	}
	if why := t.whyUnfit(); why != "" {
		return fmt.Errorf("%w: %s", ErrCommand, why)
	}
	r.honest, r.pace = *t, t.took
	return r.checkFailures()
}

func (t *trial) whyUnfit() string {
	switch {
	case t.connections == 0 && t.killed:
		return fmt.Sprintf("it did not connect within %v", startLimit)
	case t.connections == 0:
		return fmt.Sprintf("it ended without connecting (%v). Give it %s or %s in an argument, or let it read $%s",
			t.describe(), AddressPlaceholder, PortPlaceholder, AddressVariable)
	case t.fault != nil:
		return fmt.Sprintf("an honest server, on TCP without TLS, refuses what it sent: %v", t.fault)
	case t.killed:
		return fmt.Sprintf("against an honest server it had not ended %v after connecting. It must exit once it has its result", t.patience)
	case !t.succeeded():
		return fmt.Sprintf("it fails against an honest server (%v)", t.describe())
	case t.hello == nil || t.requests == 0:
		return "it must send a hello, open a session, submit a request and wait for the result, but it ended before that"
	}
	return ""
}

// checkFailures makes sure that the command has a way to fail in order. If it has, each case that ends otherwise is a finding.
func (r *run) checkFailures() error {
	failures := []draft{
		play("", fuzz.Refuse, fuzz.AfterOpen, openRefusal(gen.SessionStatusRejected)).thenClose(),
		play("", fuzz.Refuse, fuzz.AfterSubmit, drop("")).thenClose(),
	}
	var trials []*trial
	for _, c := range failures {
		t, err := r.try(fuzz.Case(c), r.patience())
		if err != nil {
			return err
		}
		r.pace = min(r.pace, t.took)
		trials = append(trials, t)
	}
	const both = "%w: both when its session is refused and when its request is dropped, %s. It must then exit with 1 to %d%s"
	switch {
	case !slices.ContainsFunc(trials, func(t *trial) bool { return !t.succeeded() }):
		return fmt.Errorf(both, ErrCommand, "it exits with 0", lastOrderlyStatus, "")
	case !slices.ContainsFunc(trials, func(t *trial) bool { return t.killed || !t.crashed() }):
		return fmt.Errorf(both, ErrCommand, fmt.Sprintf("it crashes (%v)", trials[1].describe()), lastOrderlyStatus, ", and print no stack trace: catch the errors that its library documents")
	}
	return nil
}

// patience allows for a command that is slow even when all goes well.
func (r *run) patience() time.Duration { return r.Wait + 2*r.honest.talked }
