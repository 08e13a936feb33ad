package fuzz

import (
	"bytes"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxShrinkRuns bounds the conversations spent on one finding, since each that hangs takes the whole wait.
const maxShrinkRuns = 64

// shrink looks for a smaller random case with the same verdict: fewer packets, each nearer to its twin.
func (r *run) shrink(found Result) Result {
	runs := 0
	keeps := func(packets []Packet) bool {
		runs++
		if runs > maxShrinkRuns || r.stopped != nil {
			return false
		}
		smaller := found.Case
		smaller.Packets = packets
		result := r.judge(smaller, r.observe(smaller, true))
		if result.Verdict == found.Verdict {
			found = result
		}
		return result.Verdict == found.Verdict
	}
	for i := len(found.Packets) - 1; i >= 0 && len(found.Packets) > 1; i-- {
		keeps(slices.Delete(slices.Clone(found.Packets), i, i+1))
	}
	if found.Rule == ruleRandom {
		found.Message = found.Packets[len(found.Packets)-1].raw().Type().String()
	}
	for i, packet := range found.Packets {
		if twin := r.suite.twins[packet.raw().Type()]; twin != nil {
			towards(twin, packet.raw(), func(p rawpacket.Packet) bool {
				return keeps(slices.Replace(slices.Clone(found.Packets), i, i+1, Packet(p)))
			})
		}
	}
	return found
}

// towards makes p as like its twin as it can, while p breaks the same rule and no more others, and keeps agrees.
func towards(twin, p rawpacket.Packet, keeps func(rawpacket.Packet) bool) rawpacket.Packet {
	rule := p.Rule()
	try := func(changed rawpacket.Packet) bool {
		if bytes.Equal(changed, p) {
			return true
		}
		if changed.Rule() != rule || len(rulesBrokenBy(changed)) > len(rulesBrokenBy(p)) || !keeps(changed) {
			return false
		}
		p = changed
		return true
	}
	meta, body := twin.Meta(), twin.Body()
	longer := func(part []byte) []byte { return append(slices.Clone(part), 0) }
	simplest := []rawpacket.Packet{twin}
	if rule != "" { // a wrong length alone may break it
		shorterMeta := meta[:max(len(meta)-1, 0)]
		simplest = append(simplest, twin.With(longer(meta), body), twin.With(meta, longer(body)), twin.With(shorterMeta, body))
	}
	for _, candidate := range simplest {
		if try(candidate) {
			return p
		}
	}

	var fields, lengths []gen.LayoutField
	for _, field := range packetSlots(twin.Type()) {
		switch {
		case field.Offset+field.Width > len(head(p)):
		case isTailLength(twin.Type(), field):
			lengths = append(lengths, field)
		default:
			fields = append(fields, field)
		}
	}
	like := func(p rawpacket.Packet, fields ...gen.LayoutField) rawpacket.Packet {
		p = slices.Clone(p)
		for _, field := range fields {
			copy(rawpacket.Bytes(p, field), rawpacket.Bytes(twin, field))
		}
		return p
	}
	// Halving finds the few fields that matter in few tries.
	var restore func([]gen.LayoutField)
	restore = func(fields []gen.LayoutField) {
		if !try(like(p, fields...)) && len(fields) > 1 {
			restore(fields[:len(fields)/2])
			restore(fields[len(fields)/2:])
		}
	}
	// A rule can tie fields together, so that one can be restored only after another.
	for before := rawpacket.Packet(nil); !bytes.Equal(before, p); {
		before = p
		try(like(p.With(p.Meta(), body), lengths...))
		restore(fields)
	}
	return p
}
