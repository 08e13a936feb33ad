package fuzz

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// talk is one connection to the server. A goroutine reads it into inbound, and one other does all else.
type talk struct {
	run     *run
	conn    net.Conn
	inbound chan arrival
	closed  chan struct{}

	over       bool // the server hung up, or ended the conversation with an error
	greeted    bool
	session    uint32          // the latest that was opened
	open       map[uint32]bool // the sessions that are open
	live       bool            // the operation of AfterSubmit has not ended
	owed       bool            // nor has it had a result
	asked      gen.MessageType // the answer that the conversation itself waits for
	asking     bool            // it has not come yet
	inFlight   uint16          // how many operations the latest session was granted
	ledger     ledger
	reaction   reaction
	current    Case // whose packets have been sent
	unanswered int  // of those packets, the questions and submits
}

// arrival is a valid packet, or why no more will come.
type arrival struct {
	wire.Packet
	err error
}

func (r *run) dial() (*talk, error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.Wait)
	defer cancel()
	conn, err := r.Dial(ctx)
	if err != nil {
		return nil, err
	}
	t := &talk{run: r, conn: conn, inbound: make(chan arrival), closed: make(chan struct{}), open: map[uint32]bool{}}
	go t.read()
	return t, nil
}

func (t *talk) read() {
	deliver := func(a arrival) bool {
		select {
		case t.inbound <- a:
			return a.err == nil
		case <-t.closed:
			return false
		}
	}
	for reader := wire.NewReader(t.conn, wire.ReaderConfig{MaxPacket: gen.MaxPacketSize}); ; {
		packets, err := reader.Next()
		for _, p := range packets {
			_, invalid := message.CheckInbound(&p, gen.RoleServer)
			if !deliver(arrival{wire.Packet{Header: p.Header, Meta: slices.Clone(p.Meta), Body: p.KeepBody()}, invalid}) {
				return
			}
		}
		if err != nil {
			deliver(arrival{err: err})
			return
		}
	}
}

// close does not wait for the carrier's closing handshake, which can take a second with a server that is stuck.
// It does wait for a server with little room to hang up too, or the next case would find this one's place taken.
func (t *talk) close() {
	if t.run.lingers.Load() && !t.over && t.greeted && wire.CloseWrite(t.conn) {
		hungUp := t.await(secondLook*minQuiet, func() bool { return false })
		t.run.lingers.CompareAndSwap(true, hungUp)
	}
	close(t.closed)
	t.run.closing.Go(func() { t.conn.Close() })
}

// send writes one of the conversation's own packets.
func (t *talk) send(p rawpacket.Packet) { t.write(t.prepare(p, false)) }

// prepare returns a packet as it goes on the wire, and notes what it asks.
func (t *talk) prepare(p rawpacket.Packet, ofCase bool) rawpacket.Packet {
	if p.Header().SessionID == liveSession && t.session != 0 {
		p = with(p, sessionField, uint64(t.session))
	}
	p = t.withCredentials(p)
	t.ledger.record(p, ofCase)
	return p
}

// write leaves a failure to show on the reading side, after whatever the server said first.
func (t *talk) write(data []byte) {
	defer time.AfterFunc(t.run.Wait, func() { t.conn.Close() }).Stop()
	_, _ = t.conn.Write(data)
}

// withCredentials keeps a bad open from being refused merely for the lack of them.
func (t *talk) withCredentials(p rawpacket.Packet) rawpacket.Packet {
	credentials, layout := t.run.Credentials, gen.MessageSessionOpen.Info().Metadata
	tokenLength, length := inMetadata(rawpacket.Field(layout, "resume_token_bytes")), inMetadata(rawpacket.Field(layout, "auth_bytes"))
	if len(credentials) == 0 || p.Type() != gen.MessageSessionOpen {
		return p
	}
	hasLengthField := gen.HeaderSize+len(p.Meta()) >= length.Offset+length.Width
	if !hasLengthField || rawpacket.Get(p, length) != 0 {
		return p
	}
	at := min(rawpacket.Get(p, tokenLength), uint64(len(p.Body())))
	return with(p.With(p.Meta(), slices.Concat(p.Body()[:at], credentials, p.Body()[at:])), length, uint64(len(credentials)))
}

// await takes in what the server sends until done holds or the conversation is over. It returns false if limit passes first.
func (t *talk) await(limit time.Duration, done func() bool) bool {
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for !t.over && !done() {
		select {
		case a := <-t.inbound:
			t.note(a)
		case <-timeout.C:
			return false
		case <-t.run.ctx.Done():
			return false
		}
	}
	return true
}

var errSilence = errors.New("no answer")

// ask sends one of the conversation's own packets and waits for its answer. What else comes meanwhile is the case's doing.
func (t *talk) ask(question gen.MessageType) error {
	t.asked, t.asking = answerTo(question)
	t.send(t.run.own[question])
	defer func() { t.asking = false }()
	answered := t.await(t.run.Wait, func() bool { return !t.asking })
	helloFailed := question == gen.MessageClientHello && !t.greeted
	openFailed := question == gen.MessageSessionOpen && len(t.open) == 0
	switch {
	case !answered:
		return fmt.Errorf("%w to %v within %v", errSilence, question, t.run.Wait)
	case t.asking, helloFailed, openFailed:
		return fmt.Errorf("%v failed: %s", question, t.reaction.describe())
	}
	return nil
}

func (t *talk) liveSubmit() rawpacket.Packet {
	t.live, t.owed = true, true
	return Bind(t.run.own[gen.MessageFrameSubmit], liveSession, liveID, liveID)
}

// reach holds the conversation up to a stage, but for the submit that goes in a case's own write.
func (t *talk) reach(stage Stage) (err error) {
	if stage.reaches(AfterHello) && !t.greeted {
		err = t.ask(gen.MessageClientHello)
	}
	if err == nil && stage.reaches(AfterOpen) && len(t.open) == 0 {
		err = t.ask(gen.MessageSessionOpen)
	}
	switch {
	case err == nil && stage == AfterClose:
		err = t.ask(gen.MessageSessionClose)
	case err == nil && stage == AfterResult:
		t.send(t.liveSubmit())
		t.await(t.run.Wait, func() bool { return !t.live })
		if t.live {
			err = fmt.Errorf("the operation did not end within %v", t.run.Wait)
		}
		t.owed = false
	}
	return err
}
