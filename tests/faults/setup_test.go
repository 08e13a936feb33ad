package faults_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestMain(m *testing.M) {
	if address := os.Getenv(childAddress); address != "" {
		serveAsChild(address)
	}
	goleak.VerifyTestMain(m)
}

// bubble runs test on a fake clock, and lets the timers that it leaves behind run out.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(24 * time.Hour) })
		test(t)
	})
}

// record is a server's log.
type record struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (r *record) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(line)
}

func (r *record) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

func (r *record) option() nnrp.ServerOption {
	return nnrp.WithLogger(slog.New(slog.NewTextHandler(r, nil)))
}

var unlogged = nnrp.WithLogger(slog.New(slog.DiscardHandler))

// scripted starts a server in memory that speaks the script language.
func scripted(t *testing.T, options ...nnrp.ServerOption) *nnrptest.Server {
	return nnrptest.NewServer(t, script.Handler, options...)
}

func serve(t *testing.T, handler nnrp.HandlerFunc, options ...nnrp.ServerOption) *nnrptest.Server {
	return nnrptest.NewServer(t, handler, options...)
}

// listen starts a server on a real socket, and returns its address.
func listen(t *testing.T, handler nnrp.Handler, address string, options ...nnrp.ServerOption) string {
	t.Helper()
	server := nnrp.NewServer(handler, append([]nnrp.ServerOption{unlogged}, options...)...)
	t.Cleanup(func() { server.Close() })
	bound, err := server.Listen(address)
	require.NoError(t, err)
	return bound[0]
}

const (
	anyPort    = "nnrp://127.0.0.1:0"
	anyTLSPort = "nnrps://127.0.0.1:0"
)

func dial(t *testing.T, address string, options ...nnrp.ClientOption) *nnrp.Client {
	t.Helper()
	client, err := nnrp.Dial(t.Context(), address, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Detach() })
	return client
}

func open(t *testing.T, client *nnrp.Client, options ...nnrp.SessionOption) *nnrp.Session {
	t.Helper()
	session, err := client.OpenSession(t.Context(), options...)
	require.NoError(t, err)
	return session
}

// unlimited leaves the number of operations in flight to the server.
var unlimited = nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(0))

func say(text string) nnrp.Request { return nnrp.RawRequest([]byte(text)) }

func filler(size int) []byte { return bytes.Repeat([]byte{'.'}, size) }

func submit(t *testing.T, session *nnrp.Session, request nnrp.Request) nnrp.Result {
	t.Helper()
	result, err := session.Submit(t.Context(), request)
	require.NoError(t, err)
	return result
}

func start(t *testing.T, session *nnrp.Session, request nnrp.Request) uint64 {
	t.Helper()
	id, err := session.SubmitNoWait(t.Context(), request)
	require.NoError(t, err)
	return id
}

// leaveStream cancels an operation at its first event.
func leaveStream(t *testing.T, session *nnrp.Session, command string) {
	t.Helper()
	for _, err := range session.Stream(t.Context(), say(command)) {
		require.NoError(t, err)
		break
	}
}

func requireEcho(t *testing.T, session *nnrp.Session, size int) {
	t.Helper()
	result := submit(t, session, nnrp.RawRequest(filler(size)))
	require.NoError(t, result.Err())
	require.Equal(t, size, bytes.Count(result.Body(), filler(1)))
}

// requirePeerEcho also shows that nothing else was on its way to the peer.
func requirePeerEcho(t *testing.T, peer *nnrptest.Peer, id uint32) {
	t.Helper()
	peer.Submit(id, []byte("alive"))
	require.Equal(t, id, peer.Expect(gen.MessageResultPush).Header.FrameID)
}

func requireDrop(t *testing.T, result nnrp.Result, reason gen.DropReason) *nnrp.DropError {
	t.Helper()
	var drop *nnrp.DropError
	require.ErrorAs(t, result.Err(), &drop)
	require.Equal(t, reason, drop.Reason)
	return drop
}

func requireRefusal(t *testing.T, err error, code gen.SessionErrorCode) (diagnostic string) {
	t.Helper()
	var refusal *nnrp.RefusedError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code)
	return refusal.Diagnostic
}

func metadata[M gen.Metadata](t *testing.T, p nnrp.Packet) M {
	t.Helper()
	m, err := p.Metadata()
	require.NoError(t, err)
	return m.(M)
}

func packet(t testing.TB, header gen.Header, m gen.Metadata, tails ...[]byte) nnrp.Packet {
	t.Helper()
	p, err := nnrp.NewPacket(header, m, tails...)
	require.NoError(t, err)
	return p
}

func encoded(t testing.TB, packets ...nnrp.Packet) (stream []byte) {
	t.Helper()
	for _, p := range packets {
		var err error
		stream, err = p.AppendBinary(stream)
		require.NoError(t, err)
	}
	return stream
}

func submitPacket(t testing.TB, session, id uint32, body []byte) nnrp.Packet {
	m := nnrp.RawRequest(nil).Metadata
	m.OperationID = uint64(id)
	return packet(t, gen.Header{Type: gen.MessageFrameSubmit, SessionID: session, FrameID: id}, m, body)
}

func helloPacket(t testing.TB) nnrp.Packet {
	return packet(t, gen.Header{Type: gen.MessageClientHello}, gen.ClientHelloMetadata{
		MinVersionMajor: gen.VersionMajor, MaxVersionMajor: gen.VersionMajor, SupportedWireFormatBitmap: 1 << gen.WireFormat,
		SupportedProfileBitmap: 1 << (gen.ProfileToken - 1), SupportedPayloadKindBitmap: gen.PayloadOpaqueBytes, MaxLaneCount: 1,
	})
}

func openPacket(t testing.TB, id uint32) nnrp.Packet {
	return packet(t, gen.Header{Type: gen.MessageSessionOpen}, gen.SessionOpenMetadata{
		RequestedSessionID: id, ProfileID: gen.ProfileToken, SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion,
	})
}

// announcement is the head of a submit whose body is still to come.
func announcement(t testing.TB, session uint32, bodySize int) []byte {
	p := submitPacket(t, session, 1, nil)
	p.Header.BodyLen = uint32(bodySize)
	head, err := p.Header.AppendBinary(nil)
	require.NoError(t, err)
	return append(head, p.Meta...)
}

// inject writes bytes from a scripted client as they are.
func inject(t *testing.T, peer *nnrptest.Peer, data []byte) {
	t.Helper()
	_, err := peer.Link.Client.Write(data)
	require.NoError(t, err)
}

func waitForEnd(ctx context.Context, _ *nnrp.Operation) error {
	<-ctx.Done()
	return ctx.Err()
}

func cancelOf(id uint64) gen.ControlRequestMetadata {
	return gen.ControlRequestMetadata{OperationID: id}
}

func timed(call func()) time.Duration {
	begin := time.Now()
	call()
	return time.Since(begin)
}
