package faults_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// extensionBlocks are answered with these codes, where 0 lets the block pass.
var extensionBlocks = map[string]gen.ErrorCode{
	"\x01\x80\x00\x00\x00\x00\x00\x00": 0,
	"\x01\x80\x01\x00\x00\x00\x00\x00": gen.ErrorUnsupportedCapability,
	"\x01\x80\x00\x00\x09\x00\x00\x00": gen.ErrorMalformedBody,
}

func TestAServerJudgesTheExtensionsOfAHelloAndOfAnOpen(t *testing.T) {
	for block, code := range extensionBlocks {
		bubble(t, func(t *testing.T) {
			server := scripted(t)
			link := nnrptest.NewLink()
			server.Accept(link)
			defer link.Cut()
			hello := metadata[gen.ClientHelloMetadata](t, helloPacket(t))
			hello.ControlExtensionBytes = uint32(len(block))
			_, err := packet(t, gen.Header{Type: gen.MessageClientHello}, hello, []byte(block)).WriteTo(link.Client)
			require.NoError(t, err)
			answer, err := nnrp.NewPacketReader(link.Client).Read()
			require.NoError(t, err)
			if code == 0 {
				assert.Equal(t, gen.MessageServerHelloAck, answer.Header.Type)
			} else {
				assert.Equal(t, code, metadata[gen.ErrorMetadata](t, answer).ErrorCode)
			}

			peer := server.ScriptClient()
			peer.Send(gen.Header{Type: gen.MessageSessionOpen}, metadata[gen.SessionOpenMetadata](t, openPacket(t, 0)), nil, nil, []byte(block))
			ack := metadata[gen.SessionOpenAckMetadata](t, peer.Expect(gen.MessageSessionOpenAck))
			assert.Equal(t, code == 0, ack.SessionStatus == gen.SessionStatusOpened)
			requirePeerEcho(t, peer, 1)
		})
	}
}

// extendingServer acks a hello and an open with these blocks, and returns the code of the ERROR that it gets, or 0.
func extendingServer(t *testing.T, link *nnrptest.Link, helloBlock, openBlock string) gen.ErrorCode {
	defer link.Server.Close()
	reader := nnrp.NewPacketReader(link.Server)
	for p, err := reader.Read(); err == nil; p, err = reader.Read() {
		var answer nnrp.Packet
		switch m, _ := p.Metadata(); m := m.(type) {
		case gen.ErrorMetadata:
			return m.ErrorCode
		case gen.RecoverableErrorMetadata: // an open's ack costs only that open
			return m.ErrorCode
		case gen.ClientHelloMetadata:
			ack := gen.ServerHelloAckMetadata{SelectedVersionMajor: gen.VersionMajor, ControlExtensionBytes: uint32(len(helloBlock))}
			answer = packet(t, gen.Header{Type: gen.MessageServerHelloAck}, ack, []byte(helloBlock))
		case gen.SessionOpenMetadata:
			ack := gen.SessionOpenAckMetadata{SessionID: 1, SessionExtensionBytes: uint32(len(openBlock))}
			answer = packet(t, gen.Header{Type: gen.MessageSessionOpenAck, SessionID: 1}, ack, []byte(openBlock))
		default:
			continue
		}
		_, _ = answer.WriteTo(link.Server) // the next read fails too
	}
	return 0
}

func TestAClientJudgesTheExtensionsOfBothAcks(t *testing.T) {
	for block, code := range extensionBlocks {
		for _, blocks := range [][2]string{{block, ""}, {"", block}} {
			bubble(t, func(t *testing.T) {
				told := make(chan gen.ErrorCode, 1)
				provider := nnrptest.Provider(func(link *nnrptest.Link) {
					go func() { told <- extendingServer(t, link, blocks[0], blocks[1]) }()
				})
				client, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(provider))
				if err == nil {
					_, err = client.OpenSession(t.Context())
					require.NoError(t, client.Detach())
				}
				assert.Equal(t, code, <-told)
				if code == 0 {
					assert.NoError(t, err)
				} else {
					assert.ErrorIs(t, err, nnrp.ErrProtocol, "%q", blocks)
					assert.NotErrorIs(t, err, nnrp.ErrClosed, "%q", blocks)
				}
			})
		}
	}
}

func TestAClientSaysWhyItRefusesAHelloAckOnALinkThatIsSlowToTakeIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		told := make(chan gen.ErrorCode, 1)
		provider := nnrptest.Provider(func(link *nnrptest.Link) {
			link.ToServer.Buffer(16)
			link.ToServer.Delay(time.Millisecond)
			go func() { told <- extendingServer(t, link, "cut", "") }()
		})
		_, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(provider))
		assert.ErrorIs(t, err, nnrp.ErrProtocol)
		assert.Equal(t, gen.ErrorMalformedBody, <-told)
	})
}

// The server hangs up as soon as it is told, which the client may notice before or after its caller wakes.
func TestAnOpenKeepsItsOwnErrorWhenTheServerThenHangsUp(t *testing.T) {
	for range 200 {
		bubble(t, func(t *testing.T) {
			provider := nnrptest.Provider(func(link *nnrptest.Link) { go extendingServer(t, link, "", "cut") })
			client, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(provider))
			require.NoError(t, err)
			_, err = client.OpenSession(t.Context())
			require.NoError(t, client.Detach())
			require.ErrorIs(t, err, nnrp.ErrProtocol)
		})
	}
}
