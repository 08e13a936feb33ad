package nnrp_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestCapabilitiesAreEncodedInWireOrder(t *testing.T) {
	entries, err := nnrp.EncodeCapabilities("object.cost", "cache.reference", "object.cost")
	require.NoError(t, err)
	require.Equal(t, "\x0f\x00cache.reference\x0b\x00object.cost", string(entries))

	_, err = nnrp.EncodeCapabilities("object.costs")
	require.ErrorContains(t, err, `"object.costs" is not a registered capability`)
}

func TestBadCapabilityListsNameTheEntry(t *testing.T) {
	for entries, want := range map[string]string{
		"\x01":                  "entry 1 is cut short",
		"\x01\x00a\x02\x00b":    "entry 2 is cut short",
		"\x00\x00":              "entry 1 must be made of",
		"\x02\x00a\n":           `"a\n"`,
		"\x01\x00b\x01\x00a":    "entry 2 is repeated or out of order",
		"\x01\x00a\x01\x00a":    "entry 2 is repeated or out of order",
		"\x01\x00a\x01\x00\x1b": `"\x1b"`,
	} {
		_, err := nnrp.DecodeCapabilities([]byte(entries))
		require.ErrorContains(t, err, want)
	}
}

func FuzzCapabilities(f *testing.F) {
	all, err := nnrp.EncodeCapabilities(gen.CapabilityTokens()...)
	require.NoError(f, err)
	f.Add(all)
	f.Add([]byte("\x01\x00a"))
	f.Fuzz(func(t *testing.T, entries []byte) {
		tokens, err := nnrp.DecodeCapabilities(entries)
		if err != nil {
			return
		}
		require.True(t, slices.IsSorted(tokens))
		if again, err := nnrp.EncodeCapabilities(tokens...); err == nil {
			require.Equal(t, string(entries), string(again))
		}
	})
}
