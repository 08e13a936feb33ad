package differential

import (
	"bytes"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// Probe is what trying nnrp-core's parser shows of one field.
type Probe struct {
	Example uint64 // its value in a valid struct
	Mask    uint64 // the bits that are not reserved
	Varies  bool   // some other value is valid too
}

// Probe finds a valid value of the struct and flips each bit of it, and returns what that shows of each
// field by name. It returns nil if it finds no valid value.
func (o *Oracle) Probe(s *Struct) (map[string]Probe, error) {
	candidates := o.candidates(s)
	verdicts, err := o.judge([]byte{s.index}, candidates)
	found := slices.IndexFunc(verdicts, func(v verdict) bool { return v.accepted })
	if err != nil || found < 0 {
		return nil, err
	}
	valid := candidates[found]
	if verdicts, err = o.judge([]byte{s.index}, flips(valid)[1:]); err != nil {
		return nil, err
	}
	probes := map[string]Probe{}
	for _, f := range s.Fields {
		p := Probe{Example: get(valid, f.slot())}
		for bit, v := range verdicts[8*f.At:][:8*min(f.Width, 8)] {
			if p.Varies = p.Varies || v.accepted; !v.reserved {
				p.Mask |= 1 << bit
			}
		}
		probes[f.Name] = p
	}
	return probes, nil
}

func (f *Member) slot() gen.LayoutField { return gen.LayoutField{Offset: f.At, Width: f.Width} }

// candidates lists values that may be valid, the plainest first: zeros but for the enums, then one or two
// fields set as well, then the schema's examples, which know constants such as a magic.
func (o *Oracle) candidates(s *Struct) [][]byte {
	plain := make([]byte, s.Size)
	var changes []func([]byte) []byte
	for _, f := range s.Fields {
		values := []Value{{Number: 1}}
		if e := o.Core.Enum(f.Type); e != nil && !e.Newtype {
			values = e.Values
			put(plain, f.slot(), values[0].Number)
		}
		for _, v := range values {
			changes = append(changes, func(data []byte) []byte { return put(bytes.Clone(data), f.slot(), v.Number) })
		}
	}
	singles, pairs := [][]byte{plain}, [][]byte(nil)
	for i, change := range changes {
		singles = append(singles, change(plain))
		for _, other := range changes[:i] {
			pairs = append(pairs, other(change(plain)))
		}
	}
	if ours := gen.LayoutOf(SchemaName(s.Name)); ours != nil && ours.Size == s.Size {
		pairs = append(pairs, validOnes(gentest.Seeds(ours))...)
	}
	return append(singles, pairs...)
}
