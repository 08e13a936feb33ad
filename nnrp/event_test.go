package nnrp

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestEventsThatShareAHeadKeepTheirOwnPackets(t *testing.T) {
	s, op := &Session{client: &Client{config: &clientConfig{}}}, &operation{id: 7}
	s.client.config.limits = DefaultLimits()
	op.stream = &eventQueue{owner: op, wake: make(chan struct{}, 1)}
	var sent []Packet
	for i, size := range []int{1, 2, 8 << 10, 8<<10 + 1, 3, wire.MaxBorrowed + 1, 4, 5, 6, 7} {
		header := gen.Header{Type: gen.MessagePartialResult, FrameID: 1, TraceID: uint64(i / 8)}
		p, err := NewPacket(header, gen.PartialResultMetadata{OperationID: op.id, ResultSequence: uint64(i)}, bytes.Repeat([]byte{byte(i + 1)}, size))
		require.NoError(t, err)
		sent = append(sent, p)
		read := wire.Packet{Header: p.Header, Meta: bytes.Clone(p.Meta), Body: bytes.Clone(p.Body)}
		s.deliver(op, &read, op.id)
		clear(read.Meta)
		if !read.OwnsBody() {
			clear(read.Body)
		}
	}
	heads := map[*eventHead]bool{}
	for _, p := range sent {
		event, _ := op.stream.pop()
		heads[event.head] = true
		got, _ := event.Runtime()
		assert.Equal(t, RuntimeEvent{Header: p.Header, OperationID: op.id, Body: p.Body, meta: p.Meta}, got)
	}
	assert.Len(t, heads, 4, "one for each trace id, and for each large body")
}
