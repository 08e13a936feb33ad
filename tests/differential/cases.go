package differential

import (
	"bytes"
	"math/rand"
	"slices"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

const (
	boundariesFlipped = 2  // how many of a round's boundary values also have each bit flipped
	randomPerRound    = 64 // of each kind
	smallValues       = 20 // past the end of every dense enum
)

// round returns cases that owe nothing to the schema's examples of broken rules: a valid value, that value with
// each field at each boundary and at each shorter length, single-bit flips, and random bytes.
func (s *subject) round(r *rand.Rand) [][]byte {
	valid := draw(s.valid, r)
	edges := s.boundaries(valid)
	cases := append(release.Flips(valid), edges...)
	for range boundariesFlipped {
		cases = append(cases, release.Flips(edges[r.Intn(len(edges))])...)
	}
	for length := range valid {
		cases = append(cases, bytes.Clone(valid[:length]))
	}
	cases = append(cases, append(bytes.Clone(valid), 0))
	for range randomPerRound {
		noise := make([]byte, len(valid))
		r.Read(noise)
		cases = append(cases, noise, s.scrambled(draw(s.valid, r), noise, r))
	}
	return cases
}

// brokenRound returns a value that breaks one of the schema's rules, and its single-bit flips.
func (s *subject) brokenRound(r *rand.Rand) [][]byte { return release.Flips(draw(s.broken, r)) }

// nearExamples returns the cases around the schema's valid examples. These are mostly zeros, so clearing one
// field and flipping one bit reaches the corners that rules over several fields guard, which chance seldom does.
func (s *subject) nearExamples() (cases [][]byte) {
	for _, example := range s.examples() {
		cases = slices.Concat(cases, release.Flips(example), s.boundaries(example))
		for _, slot := range s.slots {
			if get(example, slot) != 0 {
				cases = append(cases, release.Flips(put(bytes.Clone(example), slot, 0))...)
			}
		}
	}
	return cases
}

// distinct frames the cases, and leaves out those that come out the same.
func (s *subject) distinct(cases [][]byte) [][]byte {
	for i := range cases {
		cases[i] = s.frame(cases[i])
	}
	slices.SortFunc(cases, bytes.Compare)
	return slices.CompactFunc(cases, bytes.Equal)
}

func draw(generator gopter.Gen, r *rand.Rand) []byte {
	return asSample(generator(&gopter.GenParameters{Rng: r}).Result).Data
}

func validOnes[T any](seeds []T) (valid [][]byte) {
	for _, seed := range seeds {
		if sample := asSample(seed); sample.Rule == "" {
			valid = append(valid, sample.Data)
		}
	}
	return valid
}

func asSample(drawn any) gentest.Sample {
	if packet, ok := drawn.(gentest.Packet); ok {
		return gentest.Sample{Data: packet.Data, Rule: packet.Rule}
	}
	return drawn.(gentest.Sample)
}

func (s *subject) boundaries(valid []byte) (cases [][]byte) {
	for _, slot := range s.slots {
		now := get(valid, slot)
		values := []uint64{now - 1, now + 1}
		for small := range uint64(smallValues) {
			values = append(values, small)
		}
		for bits := 8; bits <= 8*slot.Width && bits <= 64; bits *= 2 {
			half := uint64(1) << (bits - 1)
			values = append(values, half-1, half, 2*half-2, 2*half-1, 2*half)
		}
		for _, value := range values {
			cases = append(cases, put(bytes.Clone(valid), slot, value))
		}
	}
	return cases
}

// scrambled zeroes or overwrites a few fields. Unlike pure noise, it often gets past the reserved bytes.
func (s *subject) scrambled(data, noise []byte, r *rand.Rand) []byte {
	for range 1 + r.Intn(3) {
		slot := s.slots[r.Intn(len(s.slots))]
		put(data, slot, get(noise, slot)*uint64(r.Intn(2)))
	}
	return data
}

func get(data []byte, slot gen.LayoutField) uint64 { return release.Get(data, slot.Offset, slot.Width) }

func put(data []byte, slot gen.LayoutField, value uint64) []byte {
	return release.Put(data, slot.Offset, slot.Width, value)
}
