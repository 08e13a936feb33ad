package fuzz

import (
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	ruleSender       = "sender" // only a server may send the message
	ruleRandom       = "random_sequence"
	ruleOnConnection = "on_connection"
	ruleTwoSessions  = "two_sessions"
)

// sequence names a case after its last packet.
func sequence(rule string, want Want, after Stage, packets ...rawpacket.Packet) Case {
	c := Case{Message: packets[len(packets)-1].Type().String(), Rule: rule, Want: want, After: after}
	for _, p := range packets {
		c.Packets = append(c.Packets, Packet(p))
	}
	return c
}

// isSequence tells whether a case is about when its packets come, and not about what they hold.
func (c Case) isSequence() bool {
	layout, _ := c.bodyStruct()
	return layout == nil && c.Rule != c.Packets[len(c.Packets)-1].raw().Rule()
}

// addSequences adds the rules of a conversation, which the schema cannot express.
func (s *suite) addSequences() {
	hello, open, submit := s.twins[gen.MessageClientHello], s.twins[gen.MessageSessionOpen], s.twins[gen.MessageFrameSubmit]
	closing, ping := s.twins[gen.MessageSessionClose], s.twins[gen.MessagePing]
	s.add(
		sequence("second_hello", Refuse, AfterHello, hello),
		sequence("before_hello", Refuse, AfterConnect, open),
		sequence("forged_token", Refuse, AfterHello, forgedResume(open)),
		sequence(ruleOnConnection, Accept, AfterHello, with(ping, sessionField, 0)),
		sequence("before_hello", Refuse, AfterConnect, with(submit, sessionField, unusedID)),
		sequence("no_session", Refuse, AfterOpen, with(submit, sessionField, 0)),
		sequence("unknown_session", Refuse, AfterOpen, with(submit, sessionField, unusedID)),
		sequence("closed_session", Refuse, AfterClose, submit),
		sequence("frame_id_in_use", Refuse, AfterSubmit, Bind(submit, liveSession, liveID, newOperation)),
		sequence("frame_id_reused", Refuse, AfterResult, Bind(submit, liveSession, liveID, newOperation)),
		sequence("operation_id_in_use", Refuse, AfterSubmit, Bind(submit, liveSession, newFrame, liveID)),
		sequence("operation_id_reused", Refuse, AfterResult, Bind(submit, liveSession, newFrame, liveID)),
		sequence("next_operation", Accept, AfterResult, submit),
		sequence(ruleTwoSessions, Survive, AfterOpen, open, submit), // which is for the older one
		sequence("unknown_session", Survive, AfterOpen, with(closing, sessionField, unusedID)),
		sequence("closed_session", Survive, AfterClose, closing),
	)
	for _, t := range gen.MessageTypes() {
		twin := s.twins[t]
		if !t.Info().FromClient || stageFor(t) != AfterSubmit || twin.Header().FrameID != liveID {
			continue
		}
		// A server may refuse or ignore these, since a control can always cross its operation's end.
		s.add(
			sequence("unknown_operation", Survive, AfterOpen, Bind(twin, liveSession, unusedID, unusedID)),
			sequence("finished_operation", Survive, AfterResult, twin),
			sequence("own_ids", Survive, AfterOpen, submit, Bind(twin, liveSession, newFrame, newOperation)),
		)
		if t.Info().Scope == gen.ScopeOperation {
			s.add(sequence("frame_of_another", Refuse, AfterSubmit, Bind(twin, liveSession, liveID, unusedID)))
		}
	}
}

// forgedResume asks to resume a session with a token that no server gave out.
func forgedResume(open rawpacket.Packet) rawpacket.Packet {
	token := slices.Repeat([]byte{0xa5}, 24)
	m := gen.MsgSessionOpen.Read(open.Meta())
	m.RequestedSessionID, m.SessionFlags, m.ResumeTokenBytes = unusedID, gen.SessionAllowResume, uint32(len(token))
	meta, _ := m.MarshalBinary() // TestSuite checks it
	return open.With(meta, token)
}
