package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/balance"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// answerPatience is how long a dial or an open may take before its address stops counting as one
// that is worth waiting for. The attempt itself goes on.
const answerPatience = time.Second

var errNoAnswer = errors.New("no answer yet")

// poolEndpoint is one server of a pool. It changes under the pool's lock, and after each change
// Pool.refresh tells the balancer what it offers.
type poolEndpoint struct {
	poolTarget
	name   string // to show
	node   *poolNode
	mark   uint64          // see Pool.marks
	ctx    context.Context // ends when the endpoint is removed
	remove context.CancelFunc

	link     *poolLink      // where new sessions open, if anywhere
	sessions []*poolSession // spent ones too
	free     []*poolSession // those with a free slot; the last is used first, so that spare ones go idle
	live     int            // sessions that are not spent
	paused   int            // live sessions that the server has paused
	limited  int            // those and the ones with cut credit
	opening  int
	foreign  bool // its server is another SDK's, as its latest connection showed

	dialling  bool
	resting   bool // until its backoff ends
	reachable bool
	lostAt    time.Time // when it last went out of reach
	backoff   balance.Backoff
	err       error
	refused   bool            // err will not pass by itself
	carrier   gen.TransportID // of its latest connection, if it has had one
}

// poolLink is a connection. Once retired it gets no new sessions, and closes after its last.
type poolLink struct {
	*Client
	endpoint *poolEndpoint
	ctx      context.Context
	discard  context.CancelFunc
	since    time.Time
	sessions int // opening, open or closing
	inFlight int
	slots    int  // of each session; 0 until one has opened
	used     bool // it has taken a call
}

func (p *Pool) newEndpoint(target poolTarget, name string) *poolEndpoint {
	e := &poolEndpoint{poolTarget: target, name: name}
	e.ctx, e.remove = context.WithCancel(p.ctx)
	// Each copy of an address that is listed several times gets keys of its own.
	if copies := len(p.named[name]); copies > 0 {
		name = fmt.Sprint(name, " ", copies)
	}
	e.node = p.nodes.Add(e, balance.Hash(name))
	p.refresh(e)
	return e
}

// removeEndpoint lets an endpoint's calls finish, and gives it no more.
func (p *Pool) removeEndpoint(e *poolEndpoint) {
	if e.reachable {
		p.removedAt = time.Now()
	}
	e.remove()
	p.nodes.Remove(e.node)
	if e.link != nil {
		e.link.retire()
	}
	for _, s := range e.sessions {
		p.spend(s)
	}
	p.refresh(e)
}

func (e *poolEndpoint) serving() bool { return e.live > e.paused && !e.node.Ejected() }

// refresh tells the balancer what the endpoint offers now.
func (p *Pool) refresh(e *poolEndpoint) {
	vacancy := balance.NoVacancy
	coming := e.opening > 0 || e.dialling
	switch {
	case len(e.free) > 0:
		vacancy = balance.Free
	case e.limited > 0: // one more session would defeat a pause or a cut in credit
	case coming && e.err == nil:
		vacancy = balance.Growing
	case coming || e.resting || !p.mayOpen(e):
	case p.full() && e.link != nil:
		vacancy = balance.Blocked
	default:
		vacancy = balance.Growable
	}
	p.nodes.Update(e.node, e.live > 0 || e.err == nil, vacancy)
	reachable := e.live > 0 || e.link != nil && e.opening == 0
	if e.reachable && !reachable {
		e.lostAt = time.Now()
	}
	e.reachable = reachable
}

// setCounted sets one of the flags whose true ones count counts.
func setCounted(flag *bool, value bool, count *int) {
	if value && !*flag {
		*count++
	} else if !value && *flag {
		*count--
	}
	*flag = value
}

// extend starts on one more session for the endpoint, and tells whether it could.
func (p *Pool) extend(e *poolEndpoint) bool {
	switch {
	case e.link == nil:
		p.dial(e)
	case !p.full():
		p.open(e.link)
	default:
		p.rebalance(e)
		return false
	}
	return true
}

func (p *Pool) dial(e *poolEndpoint) {
	e.dialling = true
	p.refresh(e)
	p.tasks.Go(func() {
		late := p.noteIfLate(e)
		client, err := Dial(e.ctx, e.address, append(slices.Clip(p.client), e.poolTarget)...)
		late.Stop()
		if err == nil {
			p.keepLink(e, client)
			return
		}
		p.update(func() {
			e.dialling = false
			p.backOff(e, err)
		})
	})
}

// noteIfLate marks the endpoint as silent, unless the timer that it returns is stopped in time.
func (p *Pool) noteIfLate(e *poolEndpoint) *time.Timer {
	return time.AfterFunc(answerPatience, func() {
		p.update(func() {
			if e.dialling || e.opening > 0 {
				e.err = cmp.Or(e.err, errNoAnswer)
				p.refresh(e)
			}
		})
	})
}

// keepLink holds a connection until it is lost or discarded.
func (p *Pool) keepLink(e *poolEndpoint, client *Client) {
	defer client.Close()
	link := &poolLink{Client: client, endpoint: e, since: time.Now()}
	link.ctx, link.discard = context.WithCancel(p.ctx)
	p.update(func() {
		e.dialling, e.link, e.carrier = false, link, client.info.Transport
		if p.closed || e.ctx.Err() != nil {
			link.retire()
		} else {
			p.extend(e)
		}
		p.refresh(e)
	})
	select {
	case <-link.ctx.Done():
	case <-client.Done():
		p.update(func() { p.failLink(link, client.Err()) })
	}
}

// failLink retires a link. One that had served is replaced at once: a balancer has other servers.
func (p *Pool) failLink(link *poolLink, err error) {
	e := link.endpoint
	current := e.link == link
	link.retire()
	if current && link.used {
		e.backoff = balance.Backoff{}
	}
	if current && (!link.used || e.lasting(err)) {
		p.backOff(e, err)
	}
	if errors.Is(err, ErrLinkLost) || errors.Is(err, ErrStalled) { // before a waiter is given a session that has yet to hear of it
		for _, s := range e.sessions {
			if s.link == link {
				p.spend(s)
			}
		}
	}
	p.refresh(e)
}

func (l *poolLink) retire() {
	if l.endpoint.link == l {
		l.endpoint.link = nil
	}
	if l.sessions == 0 {
		l.discard()
	}
}

// backOff puts off the endpoint's next dial.
func (p *Pool) backOff(e *poolEndpoint, err error) {
	e.err, e.refused, e.resting = err, e.lasting(err), true
	p.refresh(e)
	if name := p.names[e.host]; name != nil {
		signal(name.stale)
	}
	if p.closed {
		return
	}
	pause := e.backoff.Next(p.limits.MaxBackoff)
	p.tasks.Go(func() {
		rest(e.ctx, pause, nil)
		p.update(func() {
			e.resting = false
			p.refresh(e)
		})
	})
}
