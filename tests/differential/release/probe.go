package release

import (
	"bytes"
)

// Probe is what trying nnrp-core's parser shows of one field.
type Probe struct {
	Example uint64 // its value in a valid struct
	Mask    uint64 // the bits that the parser does not call reserved
	Free    uint64 // the bits that can be flipped in that struct alone, and leave it valid
}

// Probe finds a valid value of the struct and flips each bit of it, and returns what that shows of each
// field by name. It returns nil if it finds no valid value. The search starts from blank, which should hold
// the constants, such as a magic, that no search would find.
func (o *Oracle) Probe(s *Struct, blank []byte) (map[string]Probe, error) {
	valid, err := o.search(s, blank)
	if valid == nil {
		return nil, err
	}
	verdicts, err := o.Judge([]byte{s.Index}, Flips(valid)[1:])
	if err != nil {
		return nil, err
	}
	probes := map[string]Probe{}
	for _, f := range s.Fields {
		p := Probe{Example: Get(valid, f.At, f.Width)}
		for bit, v := range verdicts[8*f.At:][:8*min(f.Width, 8)] {
			if !v.reserved {
				p.Mask |= 1 << bit
			}
			if v.Accepted {
				p.Free |= 1 << bit
			}
		}
		probes[f.Name] = p
	}
	return probes, nil
}

// searchStarts bounds the search for a valid value.
const searchStarts = 64

// search sets one or two fields at a time. A new reason for refusal may mean that a check was passed,
// so the search goes on from there.
func (o *Oracle) search(s *Struct, blank []byte) ([]byte, error) {
	start := bytes.Clone(blank)
	changes := []func([]byte) []byte{bytes.Clone}
	for _, f := range s.Fields {
		values := []Value{{Number: 1}}
		if e := o.Core.Enum(f.Type); e != nil && !e.Newtype {
			values = e.Values
			Put(start, f.At, f.Width, values[0].Number)
		}
		for _, v := range values {
			changes = append(changes, func(data []byte) []byte { return Put(bytes.Clone(data), f.At, f.Width, v.Number) })
		}
	}
	starts, seen := [][]byte{start}, map[string]bool{}
	for i := 0; i < min(len(starts), searchStarts); i++ {
		var cases [][]byte
		for j, change := range changes {
			for _, other := range changes[j:] {
				cases = append(cases, other(change(starts[i])))
			}
		}
		verdicts, err := o.Judge([]byte{s.Index}, cases)
		if err != nil {
			return nil, err
		}
		for j, v := range verdicts {
			if v.Accepted {
				return cases[j], nil
			}
			if !seen[v.Reason] && !v.reserved {
				seen[v.Reason], starts = true, append(starts, cases[j])
			}
		}
	}
	return nil, nil
}

// Flips returns data, then a copy with each one bit flipped.
func Flips(data []byte) [][]byte {
	cases := [][]byte{bytes.Clone(data)}
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		cases = append(cases, flipped)
	}
	return cases
}

// Get reads a little-endian number. Of a wider field it reads the first eight bytes.
func Get(data []byte, at, width int) uint64 {
	var value [8]byte
	copy(value[:], data[at:][:width])
	return le.Uint64(value[:])
}

// Put writes what Get reads, and returns data.
func Put(data []byte, at, width int, value uint64) []byte {
	copy(data[at:][:width], le.AppendUint64(nil, value))
	return data
}
