package ffi

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is long, so that only a hang reaches it.
const patience = 25 * time.Second

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// audited is the real library, keeping account of the handles that it gives out.
type audited struct {
	abi.Library
	t testing.TB

	mu    sync.Mutex
	held  map[abi.Handle]bool
	calls map[string]int
	// These, if set, run ahead of each native submit and open.
	beforeSubmit, beforeOpen func()
	// onProbeAck, if set, may change the metadata of each answer to a probe.
	onProbeAck func(meta []byte)
	// onEvent, if set, runs once Rust has given out an event and before the binding sees it.
	onEvent atomic.Pointer[func()]
	// refuse makes the next submit or control fail with the status that has many meanings.
	refuse atomic.Bool
}

var ambiguous = abi.Status{StatusCode: abi.CodeInvalidState, DetailCode: abi.DetailClosedOrUnexpected}

func (a *audited) note(call string, status abi.Status, gained *abi.Handle, lost ...abi.Handle) abi.Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls[call]++
	if !status.OK() {
		return status
	}
	if gained != nil && gained.Kind != abi.HandleKindInvalid {
		a.held[*gained] = true
	}
	for _, handle := range lost {
		assert.True(a.t, a.held[handle], "%s gave up %v, which was not held", call, handle)
		delete(a.held, handle)
	}
	return status
}

func (a *audited) count(call string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.calls[call]
}

func (a *audited) BufferRelease(h abi.Handle) abi.Status {
	a.note("release", abi.Status{}, nil, h) // first, since the library may hand the id out again at once
	status := a.Library.BufferRelease(h)
	assert.NoError(a.t, status.Err())
	return status
}

func (a *audited) TransportClientSecurityConfigCreate(r abi.TransportClientSecurityConfigRequest, out *abi.Handle) abi.Status {
	return a.note("trust", a.Library.TransportClientSecurityConfigCreate(r, out), out)
}

func (a *audited) TransportConnect(r abi.TransportOpenRequest, out *abi.Handle) abi.Status {
	return a.note("dial", a.Library.TransportConnect(r, out), out)
}

func (a *audited) TransportReadBatch(r abi.TransportReadBatchRequest, out *abi.TransportFrameBatch) abi.Status {
	status := a.Library.TransportReadBatch(r, out)
	if status.OK() && a.onProbeAck != nil {
		a.onProbeAck(out.Payload.Bytes()[lengthPrefix+gen.HeaderSize:])
	}
	return a.note("read", status, &out.PayloadOwner)
}

func (a *audited) TransportClose(h abi.Handle) abi.Status {
	a.note("hang up", abi.Status{}, nil, h) // the handle goes even if the socket objects
	return a.Library.TransportClose(h)
}

func (a *audited) ClientConnect(r abi.ClientConnectRequest, out *abi.Handle) abi.Status {
	return a.note("connect", a.Library.ClientConnect(r, out), out, r.TransportConnection)
}

func (a *audited) ClientSessionRecoveryTicket(h abi.Handle, owner *abi.Handle, out *abi.BufferView) abi.Status {
	return a.note("ticket", a.Library.ClientSessionRecoveryTicket(h, owner, out), owner)
}

func (a *audited) ClientSubmit(r abi.SubmitRequest, out *abi.Handle) abi.Status {
	if a.beforeSubmit != nil {
		a.beforeSubmit()
	}
	if a.refuse.Swap(false) {
		return ambiguous
	}
	return a.note("submit", a.Library.ClientSubmit(r, out), nil)
}

func (a *audited) ClientOpenSession(r abi.SessionOpenRequest, out *abi.Handle) abi.Status {
	if a.beforeOpen != nil {
		a.beforeOpen()
	}
	return a.Library.ClientOpenSession(r, out)
}

func (a *audited) RuntimeFrameSend(r abi.RuntimeFrameSendRequest) abi.Status {
	if a.refuse.Swap(false) {
		return ambiguous
	}
	return a.note("send", a.Library.RuntimeFrameSend(r), nil)
}

func (a *audited) ClientAwaitEvents(r abi.RoleEventPollRequest, out *abi.Event, capacity uintptr, count *uintptr) abi.Status {
	status := a.Library.ClientAwaitEvents(r, out, capacity, count)
	if !status.OK() && !status.TimedOut() {
		return a.note("rejection", status, nil)
	}
	if hook := a.onEvent.Load(); hook != nil && status.OK() {
		(*hook)()
	}
	return a.note("await", status, &out.PayloadOwner)
}

// ClientCloseConnection frees the connection's sessions and operations with it.
func (a *audited) ClientCloseConnection(h abi.Handle) abi.Status {
	return a.note("disconnect", a.Library.ClientCloseConnection(h), nil, h)
}

// audit loads the library, and fails the test if a handle or a buffer is still held at its end.
func audit(t testing.TB) (*audited, nnrp.ClientOption) {
	t.Helper()
	providers, err := Load(rustpeer.Library(t))
	require.NoError(t, err)
	a := &audited{Library: providers[0].(provider).lib, t: t, held: map[abi.Handle]bool{}, calls: map[string]int{}}
	for i, p := range providers {
		providers[i] = provider{a, p.Transport()}
	}
	t.Cleanup(func() {
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			a.mu.Lock()
			defer a.mu.Unlock()
			assert.Empty(t, a.held)
		}, patience, time.Millisecond)
	})
	return a, nnrp.WithProviders(providers...)
}

func trust(cert *rustpeer.Cert) nnrp.ClientOption { return nnrp.WithRootCertificate(cert.Root()) }

func dial(t testing.TB, locator string, options ...nnrp.ClientOption) *nnrp.Client {
	t.Helper()
	client, err := nnrp.Dial(bounded(t), locator, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Detach() })
	return client
}

func openSession(t testing.TB, client *nnrp.Client, options ...nnrp.SessionOption) *nnrp.Session {
	t.Helper()
	session, err := client.OpenSession(bounded(t), options...)
	require.NoError(t, err)
	return session
}

// serveGo starts a Go server, and returns the address that it bound.
func serveGo(t testing.TB, address string, handler nnrp.HandlerFunc) string {
	t.Helper()
	server := nnrp.NewServer(handler)
	t.Cleanup(func() { server.Close() })
	bound, err := server.Listen(address)
	require.NoError(t, err)
	return bound[0]
}

func echo(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }

// rig is a session with a Rust server, through an audited library.
type rig struct {
	*nnrp.Session
	client *nnrp.Client
	server *rustpeer.Server
	lib    *audited
}

func newRig(t testing.TB, carrier rustpeer.Carrier, options ...nnrp.ClientOption) rig {
	t.Helper()
	return rigOn(t, rustpeer.StartServer(t, carrier, rustpeer.Report), options...)
}

func rigOn(t testing.TB, server *rustpeer.Server, options ...nnrp.ClientOption) rig {
	t.Helper()
	lib, rust := audit(t)
	client := dial(t, server.Locator, append(options, rust, trust(server.Cert))...)
	return rig{openSession(t, client), client, server, lib}
}

func script(command string) nnrp.Request { return nnrp.RawRequest([]byte(command)) }

func requireEcho(t testing.TB, session *nnrp.Session) {
	t.Helper()
	result, err := session.Submit(bounded(t), script("ping"))
	require.NoError(t, err)
	require.Equal(t, "ping", string(result.Body()))
}

// hold starts a command that answers "held", and waits for that answer.
func hold(t testing.TB, session *nnrp.Session, command string) uint64 {
	t.Helper()
	ctx := bounded(t)
	id, err := session.SubmitNoWait(ctx, script(command))
	require.NoError(t, err)
	for {
		event, err := session.NextEvent(ctx)
		require.NoError(t, err)
		if body, _ := event.Partial(); event.OperationID() == id && string(body) == "held" {
			return id
		}
	}
}

func requireDone(t testing.TB, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("Done stayed open")
	}
}

func observeSent(see func(gen.MessageType)) nnrp.ClientOption {
	return nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, packet nnrp.Packet) {
		if sent {
			see(packet.Header.Type)
		}
	}})
}
