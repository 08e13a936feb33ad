package fuzz

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

func TestEachCaseBreaksOnlyItsRule(t *testing.T) {
	keys := map[string]bool{}
	counts := map[string]int{}
	for _, c := range Cases() {
		require.NoError(t, c.Check(), c.Name())
		require.False(t, keys[c.Key()], "%s %s is there twice", c.Name(), c.Edge)
		keys[c.Key()] = true
		counts[c.Name()]++
		inBody, _ := c.bodyStruct()
		switch p := c.Packets[0].raw(); {
		case c.isSequence() || inBody != nil:
			assert.Contains(t, []string{"", rawpacket.RuleLength}, p.Rule(), c.Name())
		case c.Rule == "" || c.Rule == rawpacket.RuleCapabilities:
			assert.Empty(t, rulesBrokenBy(p), c.Name())
		case c.Message != HeaderName:
			assert.Equal(t, []string{c.Rule}, rulesBrokenBy(p), c.Name())
		}
	}
	for _, seed := range gentest.PacketSeeds() {
		c := Case{Message: seed.Header.Type.String(), Rule: seed.Rule}
		if !seed.Header.Type.Info().FromClient {
			c.Rule = ruleSender
		}
		assert.Positive(t, counts[c.Name()], c.Name())
	}
	for _, seed := range gentest.Seeds(rawpacket.HeaderLayout) {
		if seed.Rule != "" && len(seed.Data) == gen.HeaderSize {
			assert.Positive(t, counts[HeaderName+"."+seed.Rule], seed.Rule)
		}
	}
}

func TestEveryKindOfEdgeIsACase(t *testing.T) {
	wants := map[string]Want{}
	for _, c := range Cases() {
		wants[c.Name()+" "+c.Edge] = c.Want
	}
	for edge, want := range map[string]Want{
		"CACHE_PUT.object_kind_known object_kind=0":                                                   Refuse,
		"CACHE_PUT.object_kind_known object_kind=10":                                                  Refuse,
		"CACHE_PUT.valid object_kind=9":                                                               Accept,
		"FRAME_SUBMIT.loss_tolerance_policy_known loss_tolerance_policy=4":                            Refuse,
		"FRAME_SUBMIT.loss_tolerance_policy_known loss_tolerance_policy=254":                          Refuse,
		"Header.flags_known flags=0x200":                                                              Refuse,
		"CANCEL.reserved_24 reserved_24=0x10000000000":                                                Refuse,
		"FRAME_SUBMIT.tiles_need_tensor tile_index_bytes=1":                                           Refuse,
		"OBJECT_DELTA.tail_length delta_bytes=1 metadata_bytes=0xffffffff":                            Refuse,
		"FRAME_SUBMIT.TypedPayloadDescriptor.reserved_14 reserved_14=0x100":                           Refuse,
		"FRAME_SUBMIT.TypedPayloadDescriptor.in_bounds offset=0xffffffff":                             Refuse,
		"FLOW_UPDATE.connection_scope session_id=0 scope_kind=0 connection_credit=4 session_credit=1": Refuse,
		"CANCEL.valid source_role=128":                                                                Accept,
		"CANCEL.valid reason_code=255":                                                                Survive, // the specification reserves it
		"CLIENT_HELLO.valid supported_profile_bitmap=0x10000":                                         Survive,
	} {
		assert.Equal(t, want, wants[edge], edge)
	}
}

func TestAValidStructInTheCorpusIsSomeMessages(t *testing.T) {
	carried, valid := map[string]bool{}, 0
	samples := slices.Collect(Corpus(1, 5))
	for _, s := range samples {
		if s.Kind != KindPacket || !s.Valid {
			continue
		}
		if p := s.Data.raw(); p.Type().Info().Metadata != nil {
			carried[string(p.Meta()[:p.Type().Info().MetadataSize])] = true
		}
	}
	for _, s := range samples {
		if s.Kind == KindStruct && s.Valid && strings.HasSuffix(s.Name, "Metadata") {
			valid++
			assert.True(t, carried[string(s.Data)], "%s %x", s.Name, s.Data)
		}
	}
	assert.Greater(t, valid, 1000)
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
