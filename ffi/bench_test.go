//go:build unix

package ffi

import (
	"net/url"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var benchBody = make([]byte, 64)

func benchSession(b *testing.B, server *rustpeer.Server) *nnrp.Session {
	providers, err := Load(rustpeer.Library(b))
	require.NoError(b, err)
	return openSession(b, dial(b, server.Locator, nnrp.WithProviders(providers...)))
}

func sdkRoundTrip(b *testing.B, session *nnrp.Session) func() {
	return func() {
		result, err := session.Submit(b.Context(), nnrp.RawRequest(benchBody))
		if err != nil || len(result.Body()) != len(benchBody) {
			b.Fatal(result, err)
		}
	}
}

// bareRoundTrip makes the three native calls that an echo needs, on the caller's goroutine.
func bareRoundTrip(b *testing.B, server *rustpeer.Server) func() {
	providers, err := Load(rustpeer.Library(b))
	require.NoError(b, err)
	locator, err := url.Parse(server.Locator)
	require.NoError(b, err)
	connected, err := providers[0].Connect(b.Context(), driver.Route{Locator: locator}, driver.Config{CloseTimeout: patience})
	require.NoError(b, err)
	b.Cleanup(func() { connected.Close() })
	l := connected.(*link)
	c, err := l.open(gen.SessionOpenMetadata{
		ProfileID: gen.ProfileToken, SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion, MaxInFlightOperations: 4,
	}, nil)
	require.NoError(b, err)

	metadata := nnrp.RawRequest(benchBody).Metadata
	var payload []byte
	return func() {
		metadata.OperationID++
		payload, _ = metadata.AppendBinary(payload[:0])
		payload = append(payload, benchBody...)
		submit := abi.SubmitRequest{Session: c.handle, OperationID: metadata.OperationID, FrameID: uint32(metadata.OperationID), Payload: abi.View(payload)}
		if !l.lib.ClientSubmit(submit, c.operation).OK() ||
			!l.lib.ClientAwaitEvents(abi.RoleEventPollRequest{Scope: c.handle, MaxEvents: 1}, c.event, 1, c.count).OK() ||
			int(c.event.Payload.Len) != gen.ResultPushMetadataSize+len(benchBody) {
			b.Fatal("the echo failed")
		}
		l.lib.BufferRelease(c.event.PayloadOwner)
	}
}

// BenchmarkAgainstBareCalls takes turns between the two, so that a change in load meets both.
func BenchmarkAgainstBareCalls(b *testing.B) {
	const turn = 100
	server := rustpeer.StartServer(b, rustpeer.TCP, "--lean")
	trips := []func(){bareRoundTrip(b, server), sdkRoundTrip(b, benchSession(b, server))}
	var spent [2]time.Duration
	for b.Loop() {
		for i, trip := range trips {
			start := time.Now()
			for range turn {
				trip()
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent[0].Microseconds())/float64(b.N*turn), "bare-us/trip")
	b.ReportMetric(float64(spent[1].Microseconds())/float64(b.N*turn), "ffi-us/trip")
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "speed-ratio")
}

// BenchmarkWithOthersPending times round trips beside three unanswered operations. After a pause
// the submit meets a wait for events that is under way.
func BenchmarkWithOthersPending(b *testing.B) {
	for _, pause := range []time.Duration{0, 3 * time.Millisecond} {
		b.Run("pause="+pause.String(), func(b *testing.B) {
			session := benchSession(b, rustpeer.StartServer(b, rustpeer.TCP, "--nodelay"))
			for range 3 {
				hold(b, session, "hold")
			}
			trip := sdkRoundTrip(b, session)
			var times []time.Duration
			for b.Loop() {
				time.Sleep(pause)
				start := time.Now()
				trip()
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-us")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-us")
		})
	}
}

// BenchmarkWaiting reports the process's CPU use while one session waits.
func BenchmarkWaiting(b *testing.B) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for _, state := range []string{"idle", "pending"} {
		b.Run(state, func(b *testing.B) {
			session := benchSession(b, rustpeer.StartServer(b, rustpeer.TCP))
			if state == "pending" {
				hold(b, session, "hold")
			}
			before := cpu()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*(cpu()-before).Seconds()/b.Elapsed().Seconds(), "%core")
		})
	}
}
