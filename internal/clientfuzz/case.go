package clientfuzz

import (
	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
)

// Case is what the server sends in place of one honest answer. Its stage names the client's packet that it answers,
// but for [fuzz.AfterResult], whose packets go ahead of the answer to whatever the client sends after its first request.
//
// A client accepts a case by succeeding, and refuses it by failing in order.
type Case struct {
	fuzz.Case
	// Edge tells apart the cases of one name.
	Edge string `json:"edge,omitempty"`
	// Dribble sends each byte by itself.
	Dribble bool `json:"dribble,omitempty"`
	// Unsent is how many of the last bytes are held back.
	Unsent int `json:"unsent,omitempty"`
	Then   End `json:"then,omitempty"`
}

// End is what the server does after a case's packets. With none, it goes on honestly.
type End string

// The ways to end a connection.
const (
	HangUp End = "hang_up"
	Reset  End = "reset"
)

// Result is a case with its verdict.
type Result struct {
	Case
	Verdict fuzz.Verdict `json:"verdict"`
	Detail  string       `json:"detail"` // it may quote the client
	Random  bool         `json:"random,omitempty"`
}

// newCase names a case after its first packet.
func newCase(rule string, want fuzz.Want, after fuzz.Stage, packets ...rawpacket.Packet) Case {
	c := Case{Case: fuzz.Case{Message: packets[0].Type().String(), Rule: rule, Want: want, After: after}}
	for _, p := range packets {
		c.Packets = append(c.Packets, fuzz.Packet(p))
	}
	return c
}

func (c Case) at(edge string) Case {
	c.Edge = edge
	return c
}

func (c Case) then(end End) Case {
	c.Then = end
	return c
}
