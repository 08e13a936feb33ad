package message

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	capabilityLengthSize = 2
	capabilityAlphabet   = "abcdefghijklmnopqrstuvwxyz0123456789._-"
)

// EncodeCapabilities returns the list of tokens as the wire has it.
func EncodeCapabilities(tokens ...string) ([]byte, error) {
	if err := checkRegistered(tokens); err != nil {
		return nil, err
	}
	var entries []byte
	for _, token := range slices.Compact(slices.Sorted(slices.Values(tokens))) {
		entries = binary.LittleEndian.AppendUint16(entries, uint16(len(token)))
		entries = append(entries, token...)
	}
	return entries, nil
}

// DecodeCapabilities returns the tokens in the body of a CAPABILITY_NEGOTIATION or DEGRADE_PROFILE.
func DecodeCapabilities(entries []byte) ([]string, error) {
	var tokens []string
	for len(entries) > 0 {
		if len(tokens) == math.MaxUint16 {
			return nil, fmt.Errorf("capability list: more than %d entries", math.MaxUint16)
		}
		end := capabilityLengthSize
		if len(entries) >= end {
			end += int(binary.LittleEndian.Uint16(entries))
		}
		if len(entries) < end {
			return nil, fmt.Errorf("capability list: entry %d is cut short", len(tokens)+1)
		}
		token := string(entries[capabilityLengthSize:end])
		if token == "" || strings.TrimLeft(token, capabilityAlphabet) != "" {
			return nil, fmt.Errorf("capability list: entry %d must be made of a-z, 0-9, dots, dashes and underscores%s", len(tokens)+1, Quoted(token))
		}
		if len(tokens) > 0 && token <= tokens[len(tokens)-1] {
			return nil, fmt.Errorf("capability list: entry %d is repeated or out of order%s", len(tokens)+1, Quoted(token))
		}
		tokens, entries = append(tokens, token), entries[end:]
	}
	return tokens, nil
}

func checkCapabilityCount(t gen.MessageType, meta []byte, tokens []string) error {
	if count, ok := gen.CapabilityCount(t, meta); ok && len(tokens) != int(count) {
		return fmt.Errorf("capability list: it has %d entries, and capability_count is %d", len(tokens), count)
	}
	return nil
}

func checkRegistered(tokens []string) error {
	registered := gen.CapabilityTokens()
	for _, token := range tokens {
		if !slices.Contains(registered, token) {
			return fmt.Errorf("capability list: %q is not a registered capability", token)
		}
	}
	return nil
}

// appendCapabilities is AppendHead that also fills in, or checks, the number of entries.
func appendCapabilities(b []byte, m gen.Metadata, fill *gen.Fill, entries []byte) ([]byte, error) {
	tokens, err := DecodeCapabilities(entries)
	if err = cmp.Or(err, checkRegistered(tokens)); err != nil {
		return b, err
	}
	fill.Capabilities = uint16(len(tokens))
	withHead, err := m.AppendHead(b, fill)
	if err != nil {
		return b, err
	}
	return withHead, checkCapabilityCount(fill.Header.Type, withHead[len(b)+gen.HeaderSize:], tokens)
}
