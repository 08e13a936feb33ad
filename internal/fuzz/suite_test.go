package fuzz

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

func TestSuiteBreaksEachRuleOnceAndAlone(t *testing.T) {
	counts := map[string]int{}
	for _, c := range Cases() {
		require.NoError(t, c.Check(), c.Name())
		counts[c.Name()]++
		switch p := c.Packets[0].raw(); {
		case c.isSequence():
			assert.Contains(t, []string{"", rawpacket.RuleLength}, p.Rule(), c.Name())
		case c.Rule == "" || c.Rule == rawpacket.RuleCapabilities:
			assert.Empty(t, rulesBrokenBy(p), c.Name())
		case c.Message != headerName:
			assert.Equal(t, []string{c.Rule}, rulesBrokenBy(p), c.Name())
		}
	}
	for _, seed := range gentest.PacketSeeds() {
		c := Case{Message: seed.Header.Type.String(), Rule: seed.Rule}
		if !seed.Header.Type.Info().FromClient {
			c.Rule = ruleSender
		}
		hasValidCases := c.Rule == "" && counts[c.Name()] > 0
		assert.True(t, counts[c.Name()] == 1 || hasValidCases, c.Name())
	}
	for _, seed := range gentest.Seeds(rawpacket.HeaderLayout) {
		if seed.Rule != "" && len(seed.Data) == gen.HeaderSize {
			assert.Equal(t, 1, counts[headerName+"."+seed.Rule], seed.Rule)
		}
	}
}

func TestASeedGivesTheSameCases(t *testing.T) {
	s := newSuite(ownPackets(openFor(gen.ProfileToken, 2), gen.FrameSubmitMetadata{}, nil))
	draw := func(seed int64) (cases []Case) {
		for d := newDrawer(s, seed); len(cases) < 300; {
			cases = append(cases, d.next())
		}
		return cases
	}
	cases := draw(7)
	assert.Equal(t, cases, draw(7))
	assert.NotEqual(t, cases, draw(8))
	for _, c := range cases {
		isValid := !slices.ContainsFunc(c.Packets, func(p Packet) bool { return p.raw().Rule() != "" })
		assert.Equal(t, c.Want != Refuse, isValid, c.Name())
	}
}

func FuzzScript(f *testing.F) {
	for _, script := range Scripts(newDrawer(nil, 1).parameters, 100) {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		for _, control := range ReadScript(script, 5, 1) {
			require.NoError(t, control.Packet.Check())
		}
	})
}
