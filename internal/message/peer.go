package message

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Go peers ask each other what they support with a CAPABILITY_NEGOTIATION whose header's view id is
// gen.GoAsksServer or gen.GoAsksClient, and so is its answer's. Only such a list is taken to be
// complete. A program's own may name any subset, and says nothing of the rest.

// Peer is what the other end of a session supports. It never changes. A nil one is not known, and is refused nothing.
type Peer struct {
	tokens  []string
	mayLack [math.MaxUint8 + 1]bool // by type: some of its messages need what tokens lacks
}

// NewPeer reads a valid list of capabilities. It keeps only those that this end knows too, which bounds its size.
func NewPeer(entries []byte) *Peer {
	p := &Peer{tokens: CommonCapabilities(entries)}
	for _, t := range gen.MessageTypes() {
		p.mayLack[t] = slices.ContainsFunc(t.Info().MayNeed, p.lacks)
	}
	return p
}

// CommonCapabilities returns the tokens of a valid list that this end has too.
func CommonCapabilities(entries []byte) []string {
	listed, _ := DecodeCapabilities(entries)
	return slices.DeleteFunc(gen.CapabilityTokens(), func(token string) bool {
		_, found := slices.BinarySearch(listed, token)
		return !found
	})
}

// OwnCapabilities returns the list of all that this end supports.
func OwnCapabilities() []byte {
	entries, _ := EncodeCapabilities(gen.CapabilityTokens()...) // they are all registered
	return entries
}

// Supports tells whether a known peer has the capability.
func (p *Peer) Supports(token string) bool { return slices.Contains(p.tokens, token) }

func (p *Peer) lacks(token string) bool { return !p.Supports(token) }

// MayLack tells whether Check can fail for a message of this type.
func (p *Peer) MayLack(t gen.MessageType) bool { return p != nil && p.mayLack[t] }

// CheckType fails if every message of this type needs what the peer lacks.
func (p *Peer) CheckType(t gen.MessageType) error {
	if need := t.Info().Needs; p != nil && need != "" && p.lacks(need) {
		return lacking(t, need)
	}
	return nil
}

// Check fails if an encoded message needs what the peer lacks. head is its header and metadata.
func (p *Peer) Check(head []byte, body [][]byte) error {
	var header gen.Header
	_ = header.UnmarshalBinary(head[:gen.HeaderSize]) // it was checked as it was encoded
	var few [4]string
	needs := header.Type.AppendNeeds(few[:0], &header, head[gen.HeaderSize:], body...)
	if i := slices.IndexFunc(needs, p.lacks); i >= 0 {
		return lacking(header.Type, needs[i])
	}
	return nil
}

func lacking(t gen.MessageType, token string) error {
	return fmt.Errorf("the peer lacks the capability %s, which the %v needs: %w", token, t, errors.ErrUnsupported)
}

// CheckCapability refuses a token that this end's schema does not have.
func CheckCapability(token string) error { return checkRegistered([]string{token}) }
