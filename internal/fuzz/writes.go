package fuzz

import (
	"fmt"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The rules about how packets lie in a stream of bytes.
const (
	ruleSplit    = "split"     // a packet may come in two reads
	ruleCutShort = "cut_short" // one that the stream's end cuts has no effect
	ruleOneWrite = "one_write" // one read may bring several
	ruleTooLong  = "too_long"
)

// cutsPerPacket bounds the places at which a packet is cut. Only a long request has more, inside its text.
const cutsPerPacket = 256

// cutsOf returns the offsets inside a packet.
func cutsOf(p rawpacket.Packet) (offsets []int) {
	for at := 1; at < len(p); at++ {
		if at < cutsPerPacket || at == len(p)-1 {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

// addWrites adds the cases that cut the conversation's own packets at each byte, and those that join them.
func (s *suite) addWrites() {
	hello, open, submit := s.twins[gen.MessageClientHello], s.twins[gen.MessageSessionOpen], s.twins[gen.MessageFrameSubmit]
	for _, p := range []rawpacket.Packet{hello, open, submit, s.twins[gen.MessageSessionClose]} {
		for _, at := range cutsOf(p) {
			s.add(splitAt(at, sequence(ruleSplit, Accept, stageFor(p.Type()), p)))
			cut := sequence(ruleCutShort, Refuse, stageFor(p.Type()), p)
			cut.Edge, cut.SentBytes = fmt.Sprintf("only %d bytes", at), at
			s.add(cut)
		}
	}

	probe := s.twins[gen.MessageTransportProbe]
	secondProbe := with(probe, probeIDField, rawpacket.Get(probe, probeIDField)+1)
	twoSubmits := sequence(ruleOneWrite, Accept, AfterOpen, submit, Bind(submit, liveSession, newFrame+1, newOperation+1))
	s.add(sequence(ruleOneWrite, Accept, AfterConnect, hello, open), sequence(ruleOneWrite, Accept, AfterHello, probe, secondProbe), twoSubmits)
	// The first read then ends in each part of the second packet.
	for _, at := range []int{0, 1, gen.HeaderSize - 1, gen.HeaderSize, gen.HeaderSize + 1, len(head(submit)), len(submit) - 1} {
		s.add(splitAt(len(submit)+at, twoSubmits))
	}

	// The first four are too long in any arithmetic. The others are short if their sum wraps at 32 bits.
	metaLen := uint64(len(submit.Meta()))
	for _, lengths := range [][2]uint64{
		{metaLen, math.MaxInt32 - 1<<16}, {metaLen, 1 << 31}, {metaLen, 3 << 30}, {metaLen, math.MaxUint32 - 1<<16},
		{metaLen, math.MaxUint32}, {metaLen, 1<<32 - metaLen}, {math.MaxUint32, 1 << 10}, {1 << 31, 1 << 31},
	} {
		p := with(with(submit, metaLenField, lengths[0]), bodyLenField, lengths[1])
		c := sequence(ruleTooLong, Refuse, AfterOpen, p)
		c.Edge = describeFields([]gen.LayoutField{metaLenField, bodyLenField}, p)
		s.add(c)
	}
}

func splitAt(at int, c Case) Case {
	c.Edge, c.Splits = fmt.Sprintf("a pause after %d bytes", at), []int{at}
	return c
}

// Writes divides the bytes of the case's packets into its writes.
func (c Case) Writes(data []byte) (writes [][]byte) {
	if c.SentBytes > 0 {
		data = data[:min(c.SentBytes, len(data))]
	}
	from := 0
	for _, at := range slices.Concat(c.Splits, []int{len(data)}) {
		if to := min(at, len(data)); to > from {
			writes, from = append(writes, data[from:to]), to
		}
	}
	return writes
}
