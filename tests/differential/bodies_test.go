package differential

import (
	"encoding/binary"
	"math/rand"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// The oracle's subjects for the lists that we parse by hand. Its bodies.rs says how each is laid out.
const (
	capabilitiesSubject = 0xfe
	payloadsSubject     = 0xfd
	referencesSubject   = 0xfc
)

const listsPerTest = 40

// compareLists checks that both sides accept the same cases, and find as many items in them.
func compareLists[T any](t *testing.T, subject byte, cases [][]byte, parse func([]byte) ([]T, error)) {
	verdicts, err := startOracle(t).Judge([]byte{subject}, cases)
	require.NoError(t, err)
	accepted := 0
	for i, theirs := range verdicts {
		items, err := parse(cases[i])
		require.Equal(t, theirs.Accepted, err == nil, "%x: ours %v, theirs %q", cases[i], err, theirs.Reason)
		if theirs.Accepted {
			accepted++
			require.Len(t, items, int(theirs.Values[0]), "%x", cases[i])
		}
	}
	assert.Positive(t, accepted)
	assert.Less(t, accepted, len(cases))
}

func requestWith(t *testing.T, prelude gen.BodyRegionPrelude, regions []byte) nnrp.Request {
	body, err := prelude.MarshalBinary()
	require.NoError(t, err)
	return nnrp.RawRequest(append(body, regions...))
}

func TestCapabilityListsAgreeWithCore(t *testing.T) {
	r := rand.New(rand.NewSource(SampleSeed))
	tokens := append(gen.CapabilityTokens()[:3], "", "a", "a-b_0.z", "ab", "é")
	var cases [][]byte
	for range listsPerTest {
		var list []byte
		for range r.Intn(4) {
			token := tokens[r.Intn(len(tokens))]
			list = append(le.AppendUint16(list, uint16(len(token))), token...)
		}
		cases = append(append(cases, release.Flips(list)...), list[:r.Intn(len(list)+1)])
	}
	compareLists(t, capabilitiesSubject, cases, nnrp.DecodeCapabilities)
}

func TestPayloadRegionsAgreeWithCore(t *testing.T) {
	r := rand.New(rand.NewSource(SampleSeed))
	cases := [][]byte{{0}, {0, 1}}
	for range listsPerTest {
		payloads := make([]nnrp.Payload, 1+r.Intn(3))
		for i := range payloads {
			payloads[i] = nnrp.Payload{Kind: gen.PayloadKindTokenChunk << r.Intn(6), Profile: gen.ProfileToken, Data: make([]byte, r.Intn(4))}
			if payloads[i].Kind != gen.PayloadKindTokenChunk && r.Intn(2) == 0 {
				payloads[i].Profile = gen.ProfileUnspecified
			}
		}
		request, err := nnrp.PayloadRequest(payloads...)
		require.NoError(t, err)
		regions := request.Body[gen.BodyRegionPreludeSize:]
		for _, varied := range append(release.Flips(regions), append(slices.Clone(regions), 0)) {
			cases = append(cases, append([]byte{byte(len(payloads))}, varied...))
		}
	}
	compareLists(t, payloadsSubject, cases, func(data []byte) ([]nnrp.Payload, error) {
		descriptors := uint32(data[0]) * gen.TypedPayloadDescriptorSize
		prelude := gen.BodyRegionPrelude{TypedPayloadDescriptorBytes: descriptors, TypedPayloadFrameBytes: uint32(len(data)-1) - descriptors}
		return requestWith(t, prelude, data[1:]).Payloads()
	})
}

func TestReferenceRegionsAgreeWithCore(t *testing.T) {
	r := rand.New(rand.NewSource(SampleSeed))
	var cases [][]byte
	for range 10 * listsPerTest {
		var region []byte
		for range r.Intn(4) {
			var err error
			region, err = gen.ObjectReferenceBlock{ObjectKind: gen.CacheObjectKind(1 + r.Intn(7))}.AppendBinary(region)
			require.NoError(t, err)
		}
		for mask := range byte(32) {
			cases = append(cases, append([]byte{mask}, region...))
		}
	}
	compareLists(t, referencesSubject, cases, func(data []byte) ([]gen.ObjectReferenceBlock, error) {
		request := requestWith(t, gen.BodyRegionPrelude{ObjectReferenceBytes: uint32(len(data) - 1)}, data[1:])
		request.Metadata.ObjectRefMask = gen.ObjectRefMask(data[0])
		return request.References()
	})
}

var le = binary.LittleEndian
