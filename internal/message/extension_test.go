package message_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var (
	optional = []byte{0x01, 0x01, 0x00, 0x80, 3, 0, 0, 0, 'a', 'b', 'c', 0, 0, 0, 0, 0} // with a flag that nobody has named
	critical = []byte{0x01, 0x80, 0x01, 0x00, 0, 0, 0, 0}
	secret   = []byte("token")
)

// verdict is the code of the ERROR that answers a packet, or 0 if it passes.
func verdict(t *testing.T, kind gen.MessageType, m gen.Metadata, body ...[]byte) gen.ErrorCode {
	meta, err := m.AppendBinary(nil)
	require.NoError(t, err)
	err = message.CheckExtensions(&wire.Packet{Header: gen.Header{Type: kind}, Meta: meta, Body: slices.Concat(body...)})
	if err == nil {
		return 0
	}
	require.ErrorIs(t, err, wire.ErrProtocol)
	return message.ErrorCode(err)
}

func TestEveryExtensionBlockOfTheHandshakeIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		block []byte
		want  gen.ErrorCode
	}{
		"none":                     {nil, 0},
		"optional":                 {slices.Concat(optional, optional), 0},
		"critical":                 {critical, gen.ErrorUnsupportedCapability},
		"critical behind optional": {slices.Concat(optional, critical), gen.ErrorUnsupportedCapability},
		"cut header":               {slices.Concat(optional, critical[:7]), gen.ErrorMalformedBody},
		"cut payload":              {[]byte{1, 1, 0, 0, 0xff, 0xff, 0xff, 0xff}, gen.ErrorMalformedBody},
		"cut padding":              {optional[:11], gen.ErrorMalformedBody},
		"dirty padding":            {append(optional[:15:15], 1), gen.ErrorMalformedBody},
	} {
		t.Run(name, func(t *testing.T) {
			size, before := uint32(len(c.block)), uint32(len(secret))
			hello := message.NewHello(nil)
			hello.AuthBytes, hello.ControlExtensionBytes = before, size
			assert.Equal(t, c.want, verdict(t, gen.MessageClientHello, hello, secret, c.block), "as specified")
			assert.Equal(t, c.want, verdict(t, gen.MessageClientHello, hello, secret, make([]byte, 3), c.block), "aligned")
			assert.Equal(t, c.want, verdict(t, gen.MessageClientHello, hello, c.block, secret), "as Python has it")
			assert.Equal(t, c.want, verdict(t, gen.MessageServerHelloAck, gen.ServerHelloAckMetadata{ControlExtensionBytes: size}, c.block))
			open := gen.SessionOpenMetadata{ResumeTokenBytes: before, AuthBytes: before, SessionExtensionBytes: size}
			assert.Equal(t, c.want, verdict(t, gen.MessageSessionOpen, open, secret, secret, c.block))
			ack := gen.SessionOpenAckMetadata{SessionID: 1, ResumeTokenBytes: before, SessionExtensionBytes: size}
			assert.Equal(t, c.want, verdict(t, gen.MessageSessionOpenAck, ack, secret, c.block))
			ack.SessionStatus = gen.SessionStatusRejected
			assert.Zero(t, verdict(t, gen.MessageSessionOpenAck, ack, secret, c.block), "a refusal has text there")
		})
	}
}

func TestAnExtensionBlockHasTheLengthThatWasAnnounced(t *testing.T) {
	hello := message.NewHello(nil)
	assert.Equal(t, gen.ErrorMalformedBody, verdict(t, gen.MessageClientHello, hello, critical))
	assert.Equal(t, gen.ErrorMalformedBody, verdict(t, gen.MessageServerHelloAck, gen.ServerHelloAckMetadata{}, critical))
	hello.ControlExtensionBytes = 1 << 31
	assert.Equal(t, gen.ErrorMalformedBody, verdict(t, gen.MessageClientHello, hello, optional))
	hello.AuthBytes = 1<<32 - 1
	assert.Equal(t, gen.ErrorMalformedBody, verdict(t, gen.MessageClientHello, hello))
}
