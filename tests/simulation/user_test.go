package simulation_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// user connects a few times in a row, and resumes what it can.
type user struct {
	*world
	dice    dice
	link    *link
	tickets []nnrp.Ticket
}

type session struct {
	*world
	*nnrp.Session
	link  *link
	limit int
	slow  bool // NextEvent is called slowly
	deaf  bool // NextEvent is not called until the end

	byID      map[uint64]*operation
	disturbed bool // the user closed or detached it under its operations
	closed    bool // the user asked for a clean close
	drains    bool // and let its operations end first
	hurry     bool
	shed      bool
	endedAt   time.Time
	err       error
}

func (u *user) Transport() gen.TransportID { return gen.TransportTCP }

func (u *user) Dial(context.Context, *url.URL, *tls.Config) (net.Conn, error) {
	l := u.newLink(u.dice.split())
	u.link = l
	near, far := l.ends()
	go func() {
		err := u.server.ServeConn(far)
		u.locked(func() { l.serverErr = err })
	}()
	return near, nil
}

func (u *user) live() {
	for range pick(u.dice, 1, 1, 2, 3) {
		client, err := nnrp.Connect(context.Background(), "nnrp://simulation", nnrp.WithProviders(nnrp.NewProvider(u)), nnrp.WithLimits(u.limits))
		if err != nil {
			u.checkFailure("Connect", err)
			continue
		}
		u.use(client, u.openSessions(client))
	}
}

func (u *user) checkFailure(call string, err error) {
	u.locked(func() { u.check(u.link.broken || u.shuttingDown, "%s failed on a sound link: %v", call, err) })
}

func (u *user) openSessions(client *nnrp.Client) (sessions []*session) {
	tickets := u.tickets
	u.tickets = nil
	for i := range max(len(tickets), pick(u.dice, 1, 1, 2)) {
		s := &session{world: u.world, link: u.link, limit: pick(u.dice, 1, 2, 8), byID: map[uint64]*operation{}, slow: u.dice.chance(0.15), deaf: u.dice.chance(0.2)}
		var err error
		if i < len(tickets) {
			s.Session, err = u.resume(client, tickets[i], nnrp.WithMaxInFlight(s.limit))
		} else {
			s.Session, err = client.OpenSession(context.Background(), nnrp.WithMaxInFlight(s.limit), nnrp.WithResume(true))
		}
		if err != nil {
			u.checkFailure("an open or a resume", err)
			continue
		}
		if u.tight {
			s.limit = min(s.limit, u.limits.MaxInFlight)
		}
		sessions = append(sessions, s)
	}
	u.locked(func() { u.sessions = append(u.sessions, sessions...) })
	return sessions
}

func (u *user) resume(client *nnrp.Client, ticket nnrp.Ticket, option nnrp.SessionOption) (*nnrp.Session, error) {
	resumed, err := client.ResumeSession(context.Background(), ticket, option)
	if err != nil {
		return nil, err
	}
	u.check(resumed.ID() == ticket.SessionID(), "a resumed session changed its id")
	u.locked(func() { u.tally["resumed"]++ })
	if u.dice.chance(0.3) {
		_, err := client.ResumeSession(context.Background(), ticket)
		u.check(err != nil, "a ticket worked twice")
		u.locked(func() { u.tally["spent ticket"]++ })
	}
	return resumed, nil
}

func (u *user) use(client *nnrp.Client, sessions []*session) {
	var working, watching sync.WaitGroup
	rest := make(chan struct{})
	for _, s := range sessions {
		for range pick(u.dice, 1, 1, 2, 5) {
			d := u.dice.split()
			working.Go(func() { s.work(d, &working) })
		}
		watching.Go(func() { s.pump(rest) })
		watching.Go(func() {
			<-s.Done()
			s.locked(func() { s.endedAt = time.Now() })
		})
	}
	if d := u.dice.split(); len(sessions) > 0 && d.chance(0.3) {
		working.Go(func() { u.disturb(d, client, sessions) })
	}
	working.Wait()
	close(rest)
	u.locked(func() { each(sessions, func(s *session) { s.hurry = true }) })
	u.link.settle()
	u.locked(func() { each(sessions, (*session).atRest) })
	u.leave(u.dice, client, sessions)
	watching.Wait()
	for _, s := range sessions {
		s.err = s.Err()
		if ticket, ok := s.Ticket(); ok && !s.closed && errors.Is(s.err, net.ErrClosed) {
			u.tickets = append(u.tickets, ticket)
		}
	}
}

func each[T any](all []T, visit func(T)) {
	for _, one := range all {
		visit(one)
	}
}

func (u *user) disturb(d dice, client *nnrp.Client, sessions []*session) {
	time.Sleep(d.moment())
	switch d.IntN(4) {
	case 0:
		u.locked(u.link.sever)
	case 1:
		s := pick(d, sessions...)
		u.locked(func() { s.disturbed, s.closed = true, true })
		u.closeInTime(s.Close)
	case 2:
		s := pick(d, sessions...)
		u.locked(func() { s.closed, s.drains = true, true })
		if err := s.Shutdown(context.Background()); err != nil && !u.narrow {
			u.checkFailure("a session's Shutdown", err)
		}
	default:
		u.locked(func() { each(sessions, func(s *session) { s.disturbed = true }) })
		u.leave(d, client, sessions)
	}
}

func (u *user) leave(d dice, client *nnrp.Client, sessions []*session) {
	if client.Err() != nil || d.chance(0.6) {
		u.closeInTime(client.Detach)
		return
	}
	u.locked(func() { each(sessions, func(s *session) { s.closed = true }) })
	u.closeInTime(client.Close)
}

func (u *user) closeInTime(call func() error) {
	begin := time.Now()
	limit := nnrp.DefaultLimits().CloseTimeout
	if err := call(); err != nil && (!u.narrow || time.Since(begin) < limit*4/5) { // a client keeps up to a fifth of the limit for its link
		u.checkFailure("a close", err)
	}
	u.check(time.Since(begin) <= limit+promptly, "8: a close took %v", time.Since(begin))
}

func (s *session) work(d dice, working *sync.WaitGroup) {
	count := 1 + d.IntN(6)
	if s.calm > 0.8 {
		count *= 4 // enough for a streak of quick handlers
	}
	for ; count > 0; count-- {
		s.plan(d).call(working)
		if s.Err() != nil && d.chance(0.7) {
			return
		}
		if d.chance(0.2) {
			time.Sleep(d.moment())
		}
	}
}

func (s *session) pump(rest <-chan struct{}) {
	if s.deaf {
		<-rest
	}
	// The oldest events are the ones shed, so only terminals can come before a gap.
	for onlyTerminals := true; ; {
		event, err := s.NextEvent(context.Background())
		if err != nil && !errors.Is(err, nnrp.ErrEventsShed) {
			s.check(errors.Is(err, s.Err()), "NextEvent failed on a live session: %v", err)
			return
		}
		s.mu.Lock()
		if op := s.byID[event.OperationID()]; err != nil {
			s.check(s.tight && onlyTerminals, "7: events were shed from a queue with a reader or with room")
			s.shed = true
			s.tally["shed"]++
		} else if op != nil {
			op.receive(event, viaNextEvent)
		}
		_, isTerminal := event.Result()
		onlyTerminals = onlyTerminals && (isTerminal || err != nil)
		dawdle := s.slow && !s.hurry
		s.mu.Unlock()
		if dawdle {
			time.Sleep(30 * time.Millisecond)
		}
	}
}

func (s *session) atRest() {
	if s.Err() != nil || s.link.broken {
		return
	}
	stats := s.Stats()
	s.check(stats.InFlight == 0 && stats.Waiting == 0 && !stats.Paused, "5: a session at rest has the load %+v", stats)
	for _, op := range s.byID {
		op.judgeAtRest()
	}
}

// judge finds a reason for the way in which the session ended.
func (s *session) judge() {
	switch {
	case errors.Is(s.err, nnrp.ErrLinkLost):
		s.check(s.linkWasLost(), "3: a sound link was lost: %v; the server says: %v", s.err, s.link.serverErr)
	default:
		s.check(errors.Is(s.err, nnrp.ErrClosed), "a session failed: %v", s.err)
	}
}
