package faults_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

var (
	soakOperations = flag.Int("soak.operations", 20_000, "operations on one session")
	soakSessions   = flag.Int("soak.sessions", 2000, "sessions to open and close")
	soakOnRust     = flag.Bool("soak.ffi", false, "soak the Rust runtime against the Rust server")
)

// soakTarget returns a way to connect. Without ffi the server is in this process, so that it is measured too.
func soakTarget(t *testing.T) (connect func() *nnrp.Client) {
	var address string
	options := []nnrp.ClientOption{nnrp.WithLimits(nnrp.Limits{QueueBytes: 64 << 10})}
	if *soakOnRust {
		providers, err := ffi.Load(rustpeer.Library(t))
		require.NoError(t, err)
		address, options = rustpeer.StartServer(t, rustpeer.IPC).Locator, append(options, nnrp.WithProviders(providers...))
	} else {
		address, options = listen(t, script.Handler, anyPort), append(options, unlimited)
	}
	return func() *nnrp.Client {
		client, err := nnrp.Dial(t.Context(), address, options...)
		require.NoError(t, err)
		return client
	}
}

type usage struct{ heap, resident, goroutines, descriptors int }

func measure(t *testing.T) usage {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return usage{int(stats.HeapAlloc), memoryOf(t, os.Getpid(), "VmRSS"), runtime.NumGoroutine(), len(descriptors)}
}

// requireFlat compares the usage after a tenth of the work with that after all of it.
func requireFlat(t *testing.T, count int, work func(count int)) {
	const heapNoise, strayGoroutines = 192 << 10, 4
	begin := time.Now()
	work(count / 10)
	before := measure(t)
	work(count - count/10)
	took := time.Since(begin)
	var after usage
	for range 100 { // the last handlers and connections may still be ending
		after = measure(t)
		if after.heap < before.heap+heapNoise && after.goroutines <= before.goroutines && after.descriptors <= before.descriptors {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Logf("%d in %v: from %+v to %+v", count, took.Round(time.Millisecond), before, after)
	assert.Less(t, after.heap, before.heap+heapNoise)
	assert.LessOrEqual(t, after.goroutines, before.goroutines+strayGoroutines)
	assert.LessOrEqual(t, after.descriptors, before.descriptors)
}

// mixed runs one operation: mostly an echo, else a stream, one that is left, or a context that ends at any moment.
func mixed(ctx context.Context, session *nnrp.Session, dice *rand.Rand) error {
	body := fmt.Append(nil, dice.Uint64())
	switch dice.IntN(40) {
	case 0, 1:
		for _, err := range session.Stream(ctx, say("hold")) {
			return err
		}
	case 2:
		var events []byte
		for event, err := range session.Stream(ctx, say("stream 3 1")) {
			if partial, _ := event.Partial(); err == nil {
				events = append(events, partial...)
			}
		}
		return sameBytes([]byte{1, 2, 3}, events)
	case 3, 4:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(dice.IntN(300))*time.Microsecond)
		defer cancel()
	}
	result, err := session.Submit(ctx, nnrp.RawRequest(body))
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return nil
	}
	return errors.Join(err, sameBytes(body, result.Body()))
}

func sameBytes(want, got []byte) error {
	if !bytes.Equal(want, got) {
		return fmt.Errorf("%q came in place of %q", got, want)
	}
	return nil
}

func runMixed(t *testing.T, session *nnrp.Session, callers, count int) {
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			dice := rand.New(rand.NewPCG(uint64(caller), uint64(count)))
			for i := caller; i < count; i += callers {
				if err := mixed(t.Context(), session, dice); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	calls.Wait()
}

func TestSoakOneSession(t *testing.T) {
	client := soakTarget(t)()
	defer client.Close()
	session := open(t, client)
	requireFlat(t, *soakOperations, func(count int) { runMixed(t, session, 50, count) })
}

func TestSoakSessions(t *testing.T) {
	const perConnection = 100
	connect := soakTarget(t)
	requireFlat(t, *soakSessions, func(count int) {
		for range count / perConnection {
			client := connect()
			for i := range perConnection {
				session := open(t, client, nnrp.WithResume(i%2 == 0))
				requireEcho(t, session, 16)
				require.NoError(t, session.Close())
			}
			require.NoError(t, client.Close())
		}
	})
}

// One or two callers make the reading change hands all the time, which the race detector then watches.
func TestFewCallersOnRealSockets(t *testing.T) {
	cert := rustpeer.NewCert(t)
	for _, address := range []string{anyPort, anyTLSPort, rustpeer.IPC.ListenLocator(t)} {
		var options []nnrp.ClientOption
		if address == anyTLSPort {
			options = append(options, nnrp.WithTLS(cert.ClientConfig()))
		}
		session := open(t, dial(t, listen(t, script.Handler, address, nnrp.WithTLS(cert.ServerConfig())), options...))
		for callers := 1; callers <= 3; callers++ {
			runMixed(t, session, callers, *soakOperations/20)
		}
	}
}
