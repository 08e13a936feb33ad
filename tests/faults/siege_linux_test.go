package faults_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var (
	siegeConnections = flag.Int("siege.connections", 0, "how many bad peers there are; 0 for a short run with a few")
	siegeTime        = flag.Duration("siege.time", 12*time.Second, "how long each siege lasts")
)

const memoryCap = 1 << 30

// memoryOf reads a figure such as VmRSS from a process's status.
func memoryOf(t *testing.T, pid int, name string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s+(\d+) kB`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib << 10
}

// Three good clients must lose nothing: one that was there before the siege, one that parked a
// session before it, and one that connects again and again during it.
func TestAServerUnderSiegeStaysSmallAndServes(t *testing.T) {
	connections, length := *siegeConnections, *siegeTime
	if connections == 0 {
		connections, length = 24, 0 // together they announce more than the cap
	}
	for _, kind := range badPeers {
		t.Run(kind.name, func(t *testing.T) {
			address, peers, limits := anyPort, connections, nnrp.Limits{}
			if kind.local {
				address = rustpeer.IPC.ListenLocator(t)
			}
			if kind.peers != nil {
				peers = kind.peers(connections)
			}
			if kind.limits != nil {
				limits = kind.limits(peers)
			}
			server := startChildWith(t, address, limits)
			early, ticket := open(t, dial(t, server.address)), park(t, server.address)
			besiege(t, server.address, kind, peers)

			var slowest [5]time.Duration
			rounds := 0
			for end := time.Now().Add(length); rounds == 0 || time.Now().Before(end); rounds++ {
				for i, step := range visit(t, server.address, kind.caches) {
					slowest[i] = max(slowest[i], timed(step).Round(time.Millisecond))
				}
				requireEcho(t, early, 64)
				require.Less(t, memoryOf(t, server.Process.Pid, "VmHWM"), memoryCap)
				time.Sleep(length / 50)
			}
			_, err := dial(t, server.address).ResumeSession(t.Context(), ticket)
			require.NoError(t, err, "the session that was parked before the siege")
			t.Logf("%d bad peers: peak RSS %d MiB; slowest of %d rounds: connect and open %v, two small echoes %v, 8 at once %v, 4 MiB echo %v",
				peers, memoryOf(t, server.Process.Pid, "VmHWM")>>20, rounds, slowest[0], slowest[1], slowest[2], slowest[3])
		})
	}
}

func park(t *testing.T, address string) nnrp.Ticket {
	client := dial(t, address)
	ticket, ok := open(t, client, nnrp.WithResume(true)).Ticket()
	require.True(t, ok)
	require.NoError(t, client.Detach())
	return ticket
}

// visit returns the steps of a modest client's visit.
func visit(t *testing.T, address string, caches bool) []func() {
	var client *nnrp.Client
	var session *nnrp.Session
	return []func(){
		func() {
			client = dial(t, address)
			session = open(t, client, nnrp.WithResume(true), nnrp.WithMaxInFlight(8))
		},
		func() { requireEcho(t, session, 64); requireEcho(t, session, 50<<10) },
		func() {
			var calls sync.WaitGroup
			for range 8 {
				calls.Go(func() {
					_, err := nnrp.Call(t.Context(), session, say("deaf 10ms"))
					assert.NoError(t, err)
				})
			}
			calls.Wait()
		},
		func() { requireEcho(t, session, 4<<20) },
		func() {
			if caches {
				ack, err := session.PutCache(t.Context(), cachedObject, filler(1<<20))
				require.NoError(t, err)
				require.Equal(t, gen.CacheAckAccepted, ack.Status)
			}
			require.NoError(t, client.Close())
		},
	}
}
