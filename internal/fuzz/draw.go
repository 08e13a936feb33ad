package fuzz

import (
	"slices"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// maxSequence is the most packets in a random sequence.
const maxSequence = 6

// drawer makes random cases, the same ones for the same seed.
type drawer struct {
	suite      *suite
	parameters *gopter.GenParameters
	types      []gen.MessageType // that a client may send
}

func newDrawer(s *suite, seed int64) *drawer {
	types := slices.DeleteFunc(gen.MessageTypes(), func(t gen.MessageType) bool { return !t.Info().FromClient })
	return &drawer{suite: s, parameters: gopter.DefaultGenParameters().CloneWithSeed(seed), types: types}
}

func drawPacket(generator gopter.Gen, parameters *gopter.GenParameters) rawpacket.Packet {
	drawn, _ := generator(parameters).Retrieve()
	return drawn.(gentest.Packet).Data
}

func (d *drawer) intn(n int) int { return d.parameters.Rng.Intn(n) }

// valid gives most submits a structured body, and capabilities a list of tokens.
func (d *drawer) valid(t gen.MessageType) rawpacket.Packet {
	p := drawPacket(gentest.Packets(t), d.parameters)
	switch {
	case t == gen.MessageFrameSubmit && d.intn(4) > 0:
		drawn, _ := gentest.Bodies()(d.parameters).Retrieve()
		return submitOf(p, drawn.(gentest.Body))
	case t.Info().Capabilities:
		tokens := slices.DeleteFunc(gen.CapabilityTokens(), func(string) bool { return d.intn(2) == 0 })
		entries, _ := message.EncodeCapabilities(tokens...) // they are all registered
		return withCapabilities(p, len(tokens), entries)
	}
	return p
}

func (d *drawer) next() Case {
	t := d.types[d.intn(len(d.types))]
	switch d.intn(3) {
	case 0:
		if p := bind(drawPacket(gentest.BadPackets(t), d.parameters)); len(rulesBrokenBy(p)) == 1 {
			return d.suite.caseOf(p)
		}
	case 1:
		return d.suite.caseOf(bind(d.valid(t)))
	}
	return d.sequence()
}

// sequence sends valid messages in any order, about operations that may or may not exist.
func (d *drawer) sequence() Case {
	packets := make([]rawpacket.Packet, 2+d.intn(maxSequence-1))
	for i := range packets {
		p := d.suite.twins[gen.MessageFrameSubmit] // which the server's application understands
		if d.intn(4) > 0 {
			p = d.valid(d.types[d.intn(len(d.types))])
		}
		if id := uint32(liveID + d.intn(3)); belongsToConnection(p.Type()) {
			packets[i] = bind(p)
		} else {
			packets[i] = Bind(p, liveSession, id, uint64(id))
		}
	}
	return sequence(ruleRandom, Survive, []Stage{AfterOpen, AfterSubmit}[d.intn(2)], packets...)
}
