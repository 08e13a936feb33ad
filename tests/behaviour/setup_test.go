package behaviour_test

import (
	"context"
	"log/slog"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
	"github.com/nnrpgo/nnrp-go/tests/windows"
)

func TestMain(m *testing.M) {
	// go-winio has one goroutine for all pipes, which lasts as long as the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/Microsoft/go-winio.ioCompletionProcessor"))
}

// rig is one runtime facing one server.
type rig struct {
	*testing.T
	ctx       context.Context
	providers []nnrp.Provider
	address   string
	rust      *rustpeer.Server // nil for a Go server
	kill      func()
}

func onRuntimes(t *testing.T, test func(r *rig)) {
	t.Parallel()
	runtimes := map[string]func(*testing.T) []nnrp.Provider{
		"go": func(*testing.T) []nnrp.Provider { return nnrp.DefaultProviders() },
		"rust": func(t *testing.T) []nnrp.Provider {
			needRust(t)
			providers, err := ffi.Load(rustpeer.Library(t))
			require.NoError(t, err)
			return providers
		},
	}
	for name, providers := range runtimes {
		t.Run(name+" runtime", func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			test(&rig{T: t, ctx: ctx, providers: providers(t)})
		})
	}
}

// needRust skips a test where the Rust runtime and server are not built.
func needRust(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("native/ is not built for Windows")
	}
}

func (r *rig) serveRust() {
	needRust(r.T)
	r.rust = rustpeer.StartServer(r.T, rustpeer.TCP, rustpeer.Report)
	r.address, r.kill = r.rust.Locator, r.rust.Kill
}

// serveGo listens on TCP, or on a named pipe where the system has those.
func (r *rig) serveGo(handler nnrp.Handler, options ...nnrp.ServerOption) {
	server := nnrp.NewServer(handler, append(options, nnrp.WithLogger(slog.New(slog.DiscardHandler)))...)
	r.kill = func() { server.Close() }
	r.Cleanup(r.kill)
	if runtime.GOOS == "windows" {
		r.address = windows.ListenPipe(r.T, server)
		return
	}
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(r, err)
	r.address = addresses[0]
}

func againstRust(t *testing.T, test func(r *rig)) {
	onRuntimes(t, func(r *rig) {
		r.serveRust()
		test(r)
	})
}

// everywhere runs test on both runtimes against both servers, which speak the same script language.
func everywhere(t *testing.T, test func(r *rig)) {
	t.Parallel()
	t.Run("rust server", func(t *testing.T) { againstRust(t, test) })
	t.Run("go server", func(t *testing.T) {
		onRuntimes(t, func(r *rig) {
			r.serveGo(script.Handler)
			test(r)
		})
	})
}

func (r *rig) dial(options ...nnrp.ClientOption) *nnrp.Client {
	client, err := nnrp.Dial(r.ctx, r.address, append(options, nnrp.WithProviders(r.providers...))...)
	require.NoError(r, err)
	r.Cleanup(func() { client.Close() })
	return client
}

func (r *rig) openOn(client *nnrp.Client, options ...nnrp.SessionOption) *nnrp.Session {
	session, err := client.OpenSession(r.ctx, options...)
	require.NoError(r, err)
	return session
}

func (r *rig) open(options ...nnrp.SessionOption) *nnrp.Session {
	return r.openOn(r.dial(), options...)
}

func text(command string) nnrp.Request { return nnrp.RawRequest([]byte(command)) }

// works proves that the session still answers, and that the server has read all that came before.
func (r *rig) works(session *nnrp.Session) {
	r.Helper()
	result, err := session.Submit(r.ctx, text("ping"))
	require.NoError(r, err)
	require.NoError(r, result.Err())
	require.Equal(r, "ping", string(result.Body()))
}

// hold starts a command that answers with the partial "held", and waits for that.
func (r *rig) hold(session *nnrp.Session, command string) uint64 {
	r.Helper()
	id, err := session.SubmitNoWait(r.ctx, text(command))
	require.NoError(r, err)
	event := r.next(session)
	partial, _ := event.Partial()
	require.Equal(r, "held", string(partial), "got %v", event)
	require.Equal(r, id, event.OperationID())
	return id
}

func (r *rig) next(session *nnrp.Session) nnrp.Event {
	r.Helper()
	event, err := session.NextEvent(r.ctx)
	require.NoError(r, err)
	return event
}

// drained proves that the session has no further event, by the terminal of a new operation coming next.
func (r *rig) drained(session *nnrp.Session) {
	r.Helper()
	id, err := session.SubmitNoWait(r.ctx, text("marker"))
	require.NoError(r, err)
	event := r.next(session)
	require.Equal(r, id, event.OperationID(), "got %v", event)
}

func (r *rig) eventually(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, 30*time.Second, time.Millisecond)
}

func requireLifecycle(t require.TestingT, event nnrp.Event, id uint64, state gen.OperationState, terminal gen.ResultTerminalState, cause error) {
	lifecycle, ok := event.Lifecycle()
	require.True(t, ok, "got %v", event)
	require.Equal(t, id, lifecycle.OperationID)
	require.Equal(t, state, lifecycle.State)
	_, isRuntime := event.Runtime()
	require.False(t, isRuntime)
	result, ok := event.Result()
	require.True(t, ok)
	require.Equal(t, terminal, result.State)
	require.ErrorIs(t, result.Err(), cause)
}

// fieldsOf lists metadata as the Rust peer reports it.
func fieldsOf(m gen.Metadata) rustpeer.Fields {
	fields := rustpeer.Fields{}
	for field, value := range reflect.ValueOf(m).Fields() {
		if value.CanInt() {
			fields[field.Tag.Get("json")] = uint64(value.Int())
		} else {
			fields[field.Tag.Get("json")] = value.Uint()
		}
	}
	return fields
}

func (r *rig) betweenGoPeers() bool {
	return r.rust == nil && strings.HasPrefix(r.providers[0].Name(), "go/")
}
