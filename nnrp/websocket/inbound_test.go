package websocket

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func clientFrame(op ws.OpCode, fin bool, payload []byte) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, fin, payload)))
}

// unframed reads a client's frames in pieces of step bytes.
func unframed(stream []byte, step int) (packets, controls []byte, err error) {
	in := inbound{state: ws.StateServerSide, onControl: func(_ ws.OpCode, payload []byte) error {
		controls = append(controls, payload...)
		return nil
	}}
	for piece := range slices.Chunk(bytes.Clone(stream), step) {
		n, err := in.unframe(piece)
		packets = append(packets, piece[:n]...)
		if err != nil {
			return packets, controls, err
		}
	}
	return packets, controls, nil
}

// mixedFrames has all three lengths of header, and a message in fragments with a ping between them.
func mixedFrames(t testing.TB) (stream, packets []byte) {
	short, medium, long := packet(t, 0), packet(t, 300), packet(t, 70_000)
	return slices.Concat(
		clientFrame(ws.OpBinary, true, short),
		clientFrame(ws.OpBinary, false, medium[:7]), clientFrame(ws.OpPing, true, []byte("ping")),
		clientFrame(ws.OpContinuation, false, medium[7:]), clientFrame(ws.OpContinuation, true, nil),
		clientFrame(ws.OpBinary, true, long),
	), slices.Concat(short, medium, long)
}

func TestFramesAreReadInAnyPieces(t *testing.T) {
	stream, want := mixedFrames(t)
	for _, step := range []int{1, 2, 3, 5, 13, 14, 15, 47, 4096, len(stream)} {
		packets, controls, err := unframed(stream, step)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, packets), "in steps of %d", step)
		assert.Equal(t, "ping", string(controls))
	}
}

func TestABadFrameIsNamedAndLosesNoEarlierPacket(t *testing.T) {
	one := packet(t, 10)
	for want, bad := range map[string][]byte{
		"must be masked":              ws.MustCompileFrame(ws.NewBinaryFrame(one)),
		"reserved op code":            clientFrame(3, true, nil),
		"unexpected continuation":     clientFrame(ws.OpContinuation, true, one),
		"unexpected non-continuation": slices.Concat(clientFrame(ws.OpBinary, false, nil), clientFrame(ws.OpBinary, true, one)),
		"payload limit":               clientFrame(ws.OpPing, true, make([]byte, 126)),
		"most significant bit":        []byte("\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask"),
	} {
		packets, _, err := unframed(slices.Concat(clientFrame(ws.OpBinary, true, one), bad), 4096)
		assert.ErrorIs(t, err, nnrp.ErrProtocol)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, one, packets)
	}
	_, _, err := unframed(slices.Concat(clientFrame(ws.OpBinary, false, one), clientFrame(ws.OpContinuation, true, one)), 4096)
	assert.ErrorIs(t, err, errLongMessage)
}

func FuzzUnframe(f *testing.F) {
	stream, _ := mixedFrames(f)
	f.Add(stream[:600], uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		whole, wholeControls, wholeErr := unframed(stream, len(stream)+1)
		pieces, controls, err := unframed(stream, int(step)+1)
		require.Equal(t, wholeErr == nil, err == nil)
		require.Equal(t, wholeControls, controls)
		// Before an error, the start of a packet may have been handed on.
		require.True(t, bytes.HasPrefix(pieces, whole) && (err != nil || len(pieces) == len(whole)))
	})
}
