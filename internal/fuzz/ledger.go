package fuzz

import (
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// ledger lists what a conversation has asked of the server, so that each answer can be checked against it.
type ledger []*debt

// debt is a question or a submit. It can also be a control for an operation that does not exist, which a server may answer with a drop.
type debt struct {
	packet  rawpacket.Packet
	header  gen.Header
	ofCase  bool // it is one of the case's packets
	settled bool // by its last answer, or its terminal
	heardAt time.Time
}

// misanswer is an answer that fits no debt.
type misanswer struct {
	kind       gen.MessageType
	what, spec string
}

// answers tells whether the misanswer was meant for a message of this type.
func (m *misanswer) answers(question gen.MessageType) bool {
	if !isAnswer(m.kind) || m.kind == gen.MessageResultPush {
		return question == gen.MessageFrameSubmit
	}
	answer, _ := answerTo(question)
	return answer == m.kind
}

func (l *ledger) record(p rawpacket.Packet, ofCase bool) {
	header := p.Header()
	_, isQuestion := answerTo(header.Type)
	isAboutNoOperation := header.Type.Known() && header.FrameID != 0 && len(l.onFrame(header)) == 0
	if isQuestion || isAboutNoOperation {
		*l = append(*l, &debt{packet: p, header: header, ofCase: ofCase})
	}
}

func (l ledger) where(holds func(*debt) bool) ledger {
	return slices.DeleteFunc(slices.Clone(l), func(d *debt) bool { return !holds(d) })
}

func (l ledger) onFrame(header gen.Header) ledger {
	return l.where(func(d *debt) bool {
		return d.header.SessionID == header.SessionID && d.header.FrameID == header.FrameID
	})
}

func (l ledger) open() ledger { return l.where(func(d *debt) bool { return !d.settled }) }

// settleOutput takes an operation's output or terminal.
func (l ledger) settleOutput(p *wire.Packet) *misanswer {
	kind, header := p.Header.Type, p.Header
	debts := l.onFrame(header)
	if kind.Info().Output {
		debts = debts.where(func(d *debt) bool { return d.header.Type == gen.MessageFrameSubmit })
	}
	named := operationOf(rawpacket.New(header, p.Meta, nil))
	fits := func(d *debt) bool {
		isLegible := len(d.packet.Meta()) == d.header.Type.Info().MetadataSize
		return named == 0 || !isLegible || d.header.Type != gen.MessageFrameSubmit || operationOf(d.packet) == named
	}
	isOnSession := func(d *debt) bool {
		return d.header.SessionID == header.SessionID && !belongsToConnection(d.header.Type)
	}
	switch {
	case !slices.ContainsFunc(l, isOnSession):
		return &misanswer{kind, fmt.Sprintf("%v came on a session that had no submit", kind), SpecSessionID}
	case len(debts) == 0:
		return &misanswer{kind, fmt.Sprintf("%v came on frame %d, which had no submit", kind, header.FrameID), SpecCorrelation}
	case len(debts.where(fits)) == 0:
		return &misanswer{kind, fmt.Sprintf("%v names operation %d on the frame of operation %d", kind, named, operationOf(debts[0].packet)), SpecCorrelation}
	case len(debts.open()) == 0:
		return &misanswer{kind, fmt.Sprintf("%v came after its operation's terminal", kind), SpecTerminals}
	}
	// A case may use a frame twice, and a terminal that names no operation then stands for either.
	d := slices.Concat(debts.open().where(fits), debts.open())[0]
	_, d.settled = kind.Terminal()
	d.heardAt = time.Now()
	return nil
}

// settleAnswer takes any other packet, which may be the answer to a question. It is the last one if final.
func (l ledger) settleAnswer(p *wire.Packet, final bool) *misanswer {
	kind := p.Header.Type
	if !isAnswer(kind) {
		return nil
	}
	asked := l.open().where(func(d *debt) bool {
		answer, isQuestion := answerTo(d.header.Type)
		return isQuestion && answer == kind
	})
	onSession := asked.where(func(d *debt) bool {
		return belongsToConnection(d.header.Type) || d.header.SessionID == p.Header.SessionID
	})
	key := matchKey(rawpacket.New(p.Header, p.Meta, nil))
	withKey := onSession.where(func(d *debt) bool { return matchKey(d.packet) == nil || matchKey(d.packet) == key })
	switch {
	case len(asked) == 0 && kind == gen.MessagePong: // which some servers send as a sign of life
	case len(asked) == 0:
		return &misanswer{kind, fmt.Sprintf("%v came when no question was open", kind), gentest.PacketSpec(kind, ruleSize)}
	case len(onSession) == 0:
		return &misanswer{kind, fmt.Sprintf("%v came on another session than its question", kind), SpecSessionID}
	case len(withKey) == 0:
		return &misanswer{kind, fmt.Sprintf("%v is for %v, and its question for %v", kind, key, matchKey(onSession[0].packet)), gentest.PacketSpec(kind, ruleSize)}
	default:
		withKey[0].settled = final
	}
	return nil
}

func isAnswer(t gen.MessageType) bool {
	for _, answer := range unpairedAnswers {
		if answer == t {
			return true
		}
	}
	return t.Info().IsAnswer
}

// matchKey returns what a question and its answer must share, or nil if there is nothing or it cannot be read.
func matchKey(p rawpacket.Packet) any {
	t := p.Type()
	m, err := gen.DecodeMetadata(t, p.Meta())
	switch {
	case err != nil:
		return nil
	case t == gen.MessageTransportProbe, t == gen.MessageTransportProbeAck:
		return fmt.Sprint("probe ", rawpacket.Get(p, inMetadata(rawpacket.Field(t.Info().Metadata, probeIDField.Name))))
	}
	return t.MatchKey(m)
}

// unanswered returns the types of the case's questions and submits that have had no last answer.
// It leaves out an operation that has sent output since the given time, and so is still at work.
func (l ledger) unanswered(since time.Time) (types []gen.MessageType) {
	for _, d := range l.open() {
		if _, isQuestion := answerTo(d.header.Type); isQuestion && d.ofCase && !d.heardAt.After(since) {
			types = append(types, d.header.Type)
		}
	}
	return types
}
