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
		return drawSubmit(p.Header(), d.parameters)
	case t.Info().Capabilities:
		tokens := slices.DeleteFunc(gen.CapabilityTokens(), func(string) bool { return d.intn(2) == 0 })
		entries, _ := message.EncodeCapabilities(tokens...) // they are all registered
		p = with(p.With(p.Meta(), entries), inMetadata(rawpacket.Field(t.Info().Metadata, t.Info().Metadata.Tail[0])), uint64(len(entries)))
		return with(p, inMetadata(rawpacket.Field(t.Info().Metadata, "capability_count")), uint64(len(tokens)))
	}
	return p
}

func drawSubmit(header gen.Header, parameters *gopter.GenParameters) rawpacket.Packet {
	drawn, _ := gentest.Bodies()(parameters).Retrieve()
	body := drawn.(gentest.Body)
	body.Submit.OperationID = newID
	meta, _ := body.Submit.MarshalBinary() // valid once it names an operation
	return rawpacket.New(header, meta, body.Data)
}

func (d *drawer) next() Case {
	t := d.types[d.intn(len(d.types))]
	switch d.intn(3) {
	case 0:
		if p := bind(drawPacket(gentest.BadPackets(t), d.parameters)); len(rulesBrokenBy(p)) == 1 {
			return caseOf(p)
		}
	case 1:
		c := caseOf(bind(d.valid(t)))
		// A server may turn down an open on its merits, and the schema does not say what a free body must hold.
		mayBeTurnedDown := t == gen.MessageSessionOpen || t.Info().Tail == gen.TailFree
		if c.Want == Accept && mayBeTurnedDown {
			c.Want = Survive
		}
		return c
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
