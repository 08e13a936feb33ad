package clientfuzz

import (
	"cmp"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
)

// For a client, a case is what the server sends in place of one honest answer. Its stage names the client's packet that
// it answers, but for AfterResult, whose packets go ahead of the answer to whatever follows the first request.
// A client accepts a case by succeeding, and refuses it by failing in order.

// The ways in which a case ends its connection. With neither, the server goes on honestly.
const (
	byClose = "close"
	byReset = "reset"
)

// draft is a case as it is being made.
type draft fuzz.Case

// play names a case after its first packet.
func play(rule string, want fuzz.Want, after fuzz.Stage, packets ...rawpacket.Packet) draft {
	d := draft{Client: true, Message: packets[0].Type().String(), Rule: rule, Want: want, After: after}
	for _, p := range packets {
		d = d.then(p)
	}
	return d
}

func (d draft) at(edge string) draft {
	d.Edge = edge
	return d
}

func (d draft) then(p rawpacket.Packet) draft {
	d.Packets = append(d.Packets, fuzz.Packet(p))
	return d
}

func (d draft) thenClose() draft {
	d.End, d.SentBytes = byClose, d.size()
	return d
}

func (d draft) size() (n int) {
	for _, p := range d.Packets {
		n += len(p)
	}
	return n
}

func firstPacket(c fuzz.Case) rawpacket.Packet { return rawpacket.Packet(c.Packets[0]) }

// sourceOf is empty where the client crashed or hung on a case that asks nothing else of it, which needs no rule.
func sourceOf(c fuzz.Case, verdict fuzz.Verdict) string {
	if c.Want == fuzz.Survive && verdict != fuzz.Accepted {
		return ""
	}
	return fuzz.Source(cmp.Or(sequenceSpecs[c.Rule], fuzz.SpecOf(c)))
}
