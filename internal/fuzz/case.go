package fuzz

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Case is some packets, the point in a conversation at which they are sent, and what a server must do with them.
type Case struct {
	Message string `json:"message"`        // the message's name, or "Header" for the rules that all share
	Rule    string `json:"rule"`           // the rule that is broken or the sequence that is tried, or "" for a valid message
	Edge    string `json:"edge,omitempty"` // what sets it apart from the rule's other cases, such as "submit_mode=3"
	Want    Want   `json:"want"`
	After   Stage  `json:"after"`
	// Packets go in one write. Session id 1 in a header stands for the conversation's session.
	Packets []Packet `json:"packets"`
	// Splits are the rising offsets in the packets' bytes at which the write pauses.
	Splits []int `json:"splits,omitempty"`
	// SentBytes, unless 0, is how many of those bytes are sent before the stream ends.
	SentBytes int `json:"sent_bytes,omitempty"`
	// Client marks a case for a client, whose packets are a server's.
	Client bool `json:"client,omitempty"`
	// End is only for a client. Once its server has sent exactly SentBytes, that ends the connection by "close" or "reset".
	End string `json:"end,omitempty"`
	// Source says where a finding's rule comes from. See [Source].
	Source string `json:"source,omitempty"`
}

// Name is MESSAGE.rule, or MESSAGE.valid.
func (c Case) Name() string { return c.Message + "." + cmp.Or(c.Rule, "valid") }

// Key is equal for two cases that do the same.
func (c Case) Key() string {
	return fmt.Sprintf("%s %s %s %v %d %s %x", c.Name(), c.Want, c.After, c.Splits, c.SentBytes, c.End, c.Packets)
}

// Check tells whether a case that was read from a file can be run.
func (c Case) Check() error {
	switch {
	case !slices.Contains(stages, c.After):
		return fmt.Errorf(`"after" is %q, and must be one of %q`, c.After, stages)
	case !slices.Contains(wants, c.Want):
		return fmt.Errorf(`"want" is %q, and must be one of %q`, c.Want, wants)
	case len(c.Packets) == 0:
		return errors.New(`it has no "packets"`)
	case slices.ContainsFunc(c.Packets, func(p Packet) bool { return len(p) < gen.HeaderSize }):
		return fmt.Errorf("a packet is shorter than a header, which has %d bytes", gen.HeaderSize)
	case c.SentBytes < 0 || !slices.IsSorted(slices.Concat([]int{0}, c.Splits)):
		return errors.New(`"sent_bytes" must not be negative, and "splits" must rise from 0`)
	}
	return nil
}

func (c Case) submits() bool {
	return slices.ContainsFunc(c.Packets, func(p Packet) bool { return p.raw().Type() == gen.MessageFrameSubmit })
}

// Want is what a case asks of the server.
type Want string

// The demands.
const (
	Accept  Want = "accept"
	Refuse  Want = "refuse"
	Survive Want = "survive" // either will do, if the server goes on serving
)

var wants = []Want{Accept, Refuse, Survive}

// Stage is how far the conversation has come.
type Stage string

// The stages, in order.
const (
	AfterConnect Stage = "connect"
	AfterHello   Stage = "hello"
	AfterOpen    Stage = "open"
	AfterSubmit  Stage = "submit" // of operation 1 on frame 1, in the same write, so that even a quick one is still live
	AfterResult  Stage = "result"
	AfterClose   Stage = "close" // of the session, which had no operation
)

var stages = []Stage{AfterConnect, AfterHello, AfterOpen, AfterSubmit, AfterResult, AfterClose}

func (s Stage) reaches(other Stage) bool {
	return slices.Index(stages, s) >= slices.Index(stages, other)
}

// Packet is the bytes of a packet, which need not be valid. It is hex in JSON.
type Packet []byte

func (p Packet) raw() rawpacket.Packet { return rawpacket.Packet(p) }

// MarshalText implements encoding.TextMarshaler.
func (p Packet) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, p), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Packet) UnmarshalText(text []byte) (err error) {
	*p, err = hex.AppendDecode(nil, text)
	return err
}
