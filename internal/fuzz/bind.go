package fuzz

import (
	"reflect"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The ids that cases use.
const (
	liveSession = 1 // replaced by the conversation's own as a packet is sent
	liveID      = 1 // the operation of AfterSubmit, and its frame
	// A case's own submit has two different ids, so that a server cannot pass by taking one for the other.
	newFrame     = 2
	newOperation = 7
	unusedID     = 0x7fff_ff00 // no session, frame or operation
)

var (
	metaLenField = rawpacket.Field(rawpacket.HeaderLayout, "meta_len")
	bodyLenField = rawpacket.Field(rawpacket.HeaderLayout, "body_len")
	sessionField = rawpacket.Field(rawpacket.HeaderLayout, "session_id")
	frameField   = rawpacket.Field(rawpacket.HeaderLayout, "frame_id")
	traceField   = rawpacket.Field(rawpacket.HeaderLayout, "trace_id")
	probeIDField = inMetadata(rawpacket.Field(gen.MessageTransportProbe.Info().Metadata, "probe_id"))
)

// belongsToConnection tells whether a message goes with session id 0.
func belongsToConnection(t gen.MessageType) bool {
	return t.Info().ForConnection || t == gen.MessageClose
}

// stageFor is where a message belongs in a conversation.
func stageFor(t gen.MessageType) Stage {
	switch {
	case t == gen.MessageClientHello:
		return AfterConnect
	case belongsToConnection(t):
		return AfterHello
	case t != gen.MessageFrameSubmit && t.Info().Scope != gen.ScopeSession:
		return AfterSubmit
	}
	return AfterOpen
}

// bind gives a generated packet the ids that it needs at its stage.
func bind(p rawpacket.Packet) rawpacket.Packet {
	switch t := p.Type(); {
	case belongsToConnection(t):
		return Bind(p, 0, 0, 0)
	case t == gen.MessageFrameSubmit:
		return Bind(p, liveSession, newFrame, newOperation)
	}
	return Bind(p, liveSession, liveID, liveID)
}

// Bind returns a copy of a packet of a known type with the given ids, as far as its message has a place
// for them. An id stays as it is where changing it would break a rule, or mend one that is broken.
func Bind(p rawpacket.Packet, session, frame uint32, operation uint64) rawpacket.Packet {
	info, broken := p.Type().Info(), rulesBrokenBy(p)
	set := func(field gen.LayoutField, id uint64) bool {
		changed := with(p, field, id)
		if !slices.Equal(rulesBrokenBy(changed), broken) {
			return false
		}
		p = changed
		return true
	}
	set(sessionField, uint64(session))
	field, named := operationField(info)
	aboutOperation := info.Scope != gen.ScopeSession
	if named && len(p.Meta()) >= info.MetadataSize {
		bound := set(field, operation)
		if !bound && info.Type != gen.MessageFrameSubmit {
			aboutOperation = false
		}
	}
	if !aboutOperation {
		frame = 0
	}
	set(frameField, uint64(frame))
	return p
}

// with returns a copy of p with one number changed. The field's offset is from the packet's start.
func with(p rawpacket.Packet, field gen.LayoutField, n uint64) rawpacket.Packet {
	p = slices.Clone(p)
	rawpacket.Put(p, field, n)
	return p
}

// inMetadata moves a field of the metadata to where it lies in a packet.
func inMetadata(field gen.LayoutField) gen.LayoutField {
	field.Offset += gen.HeaderSize
	return field
}

// operationField finds the field that names a message's operation, by asking its struct.
func operationField(info *gen.MessageInfo) (gen.LayoutField, bool) {
	if info.Scope != gen.ScopeOperation {
		return gen.LayoutField{}, false
	}
	for i, field := range info.Metadata.Fields {
		m := info.Metadata.New()
		if value := reflect.ValueOf(m).Elem().Field(i); value.CanUint() {
			value.SetUint(1)
			if m.(gen.Metadata).Operation() == 1 {
				return inMetadata(field), true
			}
		}
	}
	return gen.LayoutField{}, false
}

// operationOf returns the operation that a packet of a known type names, or 0.
func operationOf(p rawpacket.Packet) uint64 {
	field, named := operationField(p.Type().Info())
	if !named || len(head(p)) < field.Offset+field.Width {
		return 0
	}
	return rawpacket.Get(p, field)
}

// mayEnd tells whether a packet asks for the end of its connection or session, which then need not answer.
func mayEnd(packet Packet) bool {
	p := packet.raw()
	if p.Type() == gen.MessageError && len(p.Meta()) >= gen.ErrorMetadataSize {
		return gen.MsgError.Read(p.Meta()).IsFatal
	}
	return p.Type() == gen.MessageClose
}

// unpairedAnswers are the answers that the schema does not pair with their questions: those that come before a session is in use, or end something.
var unpairedAnswers = map[gen.MessageType]gen.MessageType{
	gen.MessageClientHello:    gen.MessageServerHelloAck,
	gen.MessageSessionOpen:    gen.MessageSessionOpenAck,
	gen.MessageSessionClose:   gen.MessageSessionCloseAck,
	gen.MessageTransportProbe: gen.MessageTransportProbeAck,
	gen.MessageFrameSubmit:    gen.MessageResultPush,
}

// answerTo returns the message that answers t.
func answerTo(t gen.MessageType) (gen.MessageType, bool) {
	if info := t.Info(); info != nil && info.IsQuestion {
		return info.Answer, true
	}
	answer, ok := unpairedAnswers[t]
	return answer, ok
}
