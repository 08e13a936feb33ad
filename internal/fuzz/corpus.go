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

// Corpus yields, for every message and struct, its examples, samples that break each rule, and then
// that many random valid samples and as many broken ones. Some may be the same.
func Corpus(seed int64, random int) iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		draw, more := newDrawer(nil, seed), true
		parameters := draw.parameters
		add := func(kind, name string, data []byte, err error) {
			s := Sample{Kind: kind, Name: name, Valid: err == nil, Rule: rawpacket.RuleOf(err), Data: data}
			if err != nil {
				s.Error = err.Error()
			}
			more = more && yield(s)
		}
		addPacket := func(name string, p rawpacket.Packet) { add(KindPacket, name, p, p.Check()) }

		for _, c := range Cases() {
			if !c.isSequence() {
				addPacket(c.Message, c.Packets[0].raw())
			}
		}
		for _, t := range gen.MessageTypes() {
			for _, seed := range gentest.PacketSeeds(t) {
				addPacket(t.String(), seed.Data)
			}
			for i := 0; i < random && more; i++ {
				addPacket(t.String(), draw.valid(t))
				addPacket(t.String(), drawPacket(gentest.BadPackets(t), parameters))
			}
		}
		for _, layout := range gen.Layouts() {
			addStruct := func(s gentest.Sample) { add(KindStruct, layout.Name, s.Data, layout.New().UnmarshalBinary(s.Data)) }
			for _, seed := range gentest.Seeds(layout) {
				addStruct(seed)
			}
			for i := 0; i < random && more; i++ {
				for _, generator := range []gopter.Gen{gentest.Samples(layout), gentest.BadSamples(layout)} {
					drawn, _ := generator(parameters).Retrieve()
					addStruct(drawn.(gentest.Sample))
				}
			}
		}
	}
}
