package fuzz

import (
	"slices"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A script is controls in a form in which any bytes mean something, so that Go's fuzzer can mutate it.
// Each is its type's code, a byte whose low bit makes it late, the body's length, the metadata and the body.
const scriptHead = 3

// Control is a valid packet about an operation or its session.
type Control struct {
	Packet rawpacket.Packet
	Late   bool // it comes once the handler runs, and not with the request
}

// isControl tells whether a client may send the message while an operation runs, with no harm to the session.
func isControl(t gen.MessageType) bool {
	info := t.Info()
	return info != nil && info.FromClient && info.Family != gen.FamilyConnection && t != gen.MessageFrameSubmit
}

// Scripts returns every example of a control, early and late, and then random scripts up to the given count.
func Scripts(parameters *gopter.GenParameters, count int) (scripts [][]byte) {
	encode := func(script []byte, p rawpacket.Packet, late int) []byte {
		return slices.Concat(script, []byte{byte(p.Type()), byte(late), byte(len(p.Body()))}, p.Meta(), p.Body())
	}
	for _, p := range Examples() {
		if isControl(p.Type()) {
			scripts = append(scripts, encode(nil, p, 0), encode(nil, p, 1))
		}
	}
	d := &drawer{parameters: parameters, types: slices.DeleteFunc(gen.MessageTypes(), func(t gen.MessageType) bool { return !isControl(t) })}
	for len(scripts) < count {
		var script []byte
		for range 1 + d.intn(maxSequence) {
			if p := d.valid(d.types[d.intn(len(d.types))]); len(p.Body()) <= 0xff {
				script = encode(script, p, d.intn(2))
			}
		}
		scripts = append(scripts, script)
	}
	return scripts
}

// ReadScript returns the controls of a script that are valid, for an operation whose frame has its id.
func ReadScript(script []byte, session, id uint32) (controls []Control) {
	for len(script) >= scriptHead {
		t, late, bodyBytes := gen.MessageType(script[0]), script[1]&1 != 0, int(script[2])
		script = script[scriptHead:]
		if !isControl(t) {
			continue
		}
		parts := make([]byte, t.Info().MetadataSize+bodyBytes)
		script = script[copy(parts, script):]
		p := rawpacket.New(gen.Header{Type: t, SessionID: session}, parts[:len(parts)-bodyBytes], parts[len(parts)-bodyBytes:])
		if p.Rule() != "" {
			continue
		}
		controls = append(controls, Control{Bind(p, session, id, uint64(id)), late})
	}
	return controls
}
