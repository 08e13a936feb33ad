package capture

import (
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/ip6defrag"
	"github.com/gopacket/gopacket/layers"
)

const (
	// maxFragmentBytes bounds the fragments that wait for the rest of their IP packets.
	maxFragmentBytes = 64 << 20
	// fragmentOverhead stands for what each of them holds besides its payload.
	fragmentOverhead = 1 << 10
	// fragmentLife is how long they wait, as on Linux. After that, their id may be another packet's.
	fragmentLife = 30 * time.Second
)

// fragmentOf returns the fragment that a frame ends with. One of IPv4 is given IPv6's form, which has the same fields.
func fragmentOf(frame gopacket.Packet) (*layers.IPv6Fragment, bool) {
	all := frame.Layers()
	if len(all) < 2 || all[len(all)-1].LayerType() != gopacket.LayerTypeFragment {
		return nil, false
	}
	switch header := all[len(all)-2].(type) {
	case *layers.IPv6Fragment:
		return header, true
	case *layers.IPv4:
		return &layers.IPv6Fragment{
			BaseLayer:      header.BaseLayer,
			NextHeader:     header.Protocol,
			FragmentOffset: header.FragOffset,
			MoreFragments:  header.Flags&layers.IPv4MoreFragments != 0,
			Identification: uint32(header.Protocol)<<16 | uint32(header.Id), // each protocol has its own ids
		}, true
	}
	return nil, false
}

// fragments puts IP packets back together. Each has a defragmenter of its own, because
// gopacket's neither bounds its memory nor tells what it has given up.
type fragments struct {
	waiting   map[packetID]*partialPacket
	bytes     int
	abandoned int // packets that no longer wait
}

type packetID struct {
	hosts gopacket.Flow
	id    uint32
}

type partialPacket struct {
	joiner *ip6defrag.IPv6Defragmenter
	began  time.Time
	bytes  int
}

// join takes a fragment. It returns the contents of its IP packet if that is now whole, and otherwise nil.
func (f *fragments) join(hosts gopacket.Flow, piece *layers.IPv6Fragment, at time.Time) gopacket.Packet {
	if f.bytes > maxFragmentBytes {
		for id := range f.waiting {
			f.abandon(id)
		}
	}
	id := packetID{hosts, piece.Identification}
	if old := f.waiting[id]; old != nil && at.Sub(old.began) > fragmentLife {
		f.abandon(id)
	}
	if f.waiting[id] == nil {
		f.waiting[id] = &partialPacket{joiner: ip6defrag.NewIPv6Defragmenter(), began: at}
	}
	partial, cost := f.waiting[id], len(piece.Payload)+fragmentOverhead
	partial.bytes += cost
	f.bytes += cost
	whole := partial.joiner.DefragIPv6(&layers.IPv6{}, piece)
	if whole == nil {
		return nil
	}
	f.forget(id)
	return parse(whole.Payload, whole.NextHeader)
}

func (f *fragments) abandon(id packetID) {
	f.abandoned++
	f.forget(id)
}

func (f *fragments) forget(id packetID) {
	f.bytes -= f.waiting[id].bytes
	delete(f.waiting, id)
}

// incomplete counts the packets that have not become whole.
func (f *fragments) incomplete() int { return f.abandoned + len(f.waiting) }
