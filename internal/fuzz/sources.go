package fuzz

import (
	"cmp"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// The parts of the specification that state rules of a conversation. The schema cites those of a packet.
const (
	SpecByteStream  = "design/v1-preview1 §5.1"
	SpecStates      = "design/v1-preview1 §15.1"
	SpecTerminals   = "design/v1-preview1 §15.2"
	SpecSessionID   = "design/v1-preview3 §7.1C"
	SpecCorrelation = "protocol/v1/data-plane, Runtime Correlation"
)

// sequenceSpecs leaves out the rules that only the runtime has.
var sequenceSpecs = map[string]string{
	ruleSplit:          SpecByteStream,
	ruleCutShort:       SpecByteStream,
	ruleOneWrite:       SpecByteStream,
	ruleOnConnection:   SpecSessionID,
	ruleTwoSessions:    "design/v1-preview3 §7.1",
	"before_hello":     SpecStates,
	"forged_token":     "design/v1-preview3 §11.2",
	"no_session":       SpecSessionID,
	"unknown_session":  SpecSessionID,
	"closed_session":   SpecSessionID,
	"next_operation":   "design/v1-preview2 §5.5A",
	"frame_of_another": SpecCorrelation,
}

// Source words a citation of the specification for a report. A rule with none is only the runtime's.
func Source(spec string) string {
	if spec == "" {
		return "only the authors' runtime"
	}
	return "the specification: " + spec
}

// SpecOf returns the citation for a case's rule. For a valid message, it is that of the message.
func SpecOf(c Case) string {
	if layout, rule := c.bodyStruct(); layout != nil {
		if rule == ruleInBounds {
			rule = ruleSize // where the struct is, its lengths are
		}
		return gentest.Spec(layout, rule)
	}
	var t gen.MessageType
	switch {
	case c.Message == HeaderName:
		return gentest.Spec(rawpacket.HeaderLayout, c.Rule)
	case t.UnmarshalText([]byte(c.Message)) != nil || t.Info() == nil:
		return ""
	case c.Rule == "":
		return cmp.Or(gentest.PacketSpec(t, ruleSize), gentest.PacketSpec(t, ruleSender))
	}
	return cmp.Or(gentest.PacketSpec(t, c.Rule), sequenceSpecs[c.Rule])
}

// sourceOf is empty for a case that asks only that the server goes on, which needs no rule.
func sourceOf(c Case) string {
	if c.Want == Survive {
		return ""
	}
	return Source(SpecOf(c))
}
