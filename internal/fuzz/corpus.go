package fuzz

import (
	"iter"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// The kinds of Sample.
const (
	KindPacket = "packet" // a header, metadata and a body
	KindStruct = "struct" // one struct's encoding
)

// Sample is an input for a parser, with the verdict that it must reach.
type Sample struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"` // of the message or the struct
	Valid bool   `json:"valid"`
	Rule  string `json:"rule,omitempty"` // the first that it breaks
	Error string `json:"error,omitempty"`
	Data  Packet `json:"hex"`
}

// Corpus yields, for every message and struct, its examples, its edges, and then that many random valid
// samples and as many broken ones. Some may be the same.
func Corpus(seed int64, random int) iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		c := &corpus{draw: newDrawer(nil, seed), random: random, yield: yield, more: true}
		for _, broken := range HeaderEdges(sampleConversation()[headerCarrier]) {
			c.add(KindPacket, HeaderName, broken.Packets[0], broken.Packets[0].raw().Check())
		}
		carried := map[*gen.Layout]bool{}
		for _, t := range gen.MessageTypes() {
			c.addMessage(t)
			carried[t.Info().Metadata] = true
		}
		for _, layout := range gen.Layouts() {
			c.addStruct(layout, carried[layout])
		}
	}
}

type corpus struct {
	draw   *drawer
	random int
	yield  func(Sample) bool
	more   bool // yield has not asked to stop
}

func (c *corpus) add(kind, name string, data []byte, err error) {
	s := Sample{Kind: kind, Name: name, Valid: err == nil, Rule: rawpacket.RuleOf(err), Data: data}
	if err != nil {
		s.Error = err.Error()
	}
	c.more = c.more && c.yield(s)
}

func (c *corpus) addMessage(t gen.MessageType) {
	for _, edge := range exampleCases[t]() {
		c.addPacket(edge.Packets[0].raw())
	}
	for _, seed := range gentest.PacketSeeds(t) {
		c.addPacket(seed.Data)
	}
	for i := 0; i < c.random && c.more; i++ {
		c.addPacket(c.draw.valid(t))
		c.addPacket(drawPacket(gentest.BadPackets(t), c.draw.parameters))
	}
}

// addPacket also adds a valid packet's metadata as a struct. Only a message shows that a struct is valid in some message.
func (c *corpus) addPacket(p rawpacket.Packet) {
	err, layout := p.Check(), p.Type().Info().Metadata
	c.add(KindPacket, p.Type().String(), p, err)
	if err == nil && layout != nil {
		c.add(KindStruct, layout.Name, p.Meta()[:layout.Size], nil)
	}
}

// addStruct leaves the valid samples of a struct that messages carry to those messages.
func (c *corpus) addStruct(layout *gen.Layout, isCarried bool) {
	add := func(s gentest.Sample) {
		if err := layout.New().UnmarshalBinary(s.Data); err != nil || !isCarried {
			c.add(KindStruct, layout.Name, s.Data, err)
		}
	}
	for _, seed := range gentest.Seeds(layout) {
		add(seed)
	}
	sieve := structSieve(layout)
	for edge := range gentest.Edges(layout) {
		if sieve.keeps(edge.Data, edge.Rule) {
			add(edge)
		}
	}
	for i := 0; i < c.random && c.more; i++ {
		for _, generator := range []gopter.Gen{gentest.Samples(layout), gentest.BadSamples(layout)} {
			drawn, _ := generator(c.draw.parameters).Retrieve()
			add(drawn.(gentest.Sample))
		}
	}
}
