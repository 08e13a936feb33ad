package faults_test

import (
	"bytes"
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// addSeeds adds a valid message of each type for the link, for session 1 and for its frames 1 and 2.
func addSeeds(f *testing.F) {
	seen := map[gen.MessageType]bool{}
	for _, seed := range gentest.PacketSeeds() {
		p := nnrp.Packet{Header: seed.Header, Meta: seed.Meta, Body: seed.Body}
		if seen[p.Header.Type] || p.Validate() != nil {
			continue
		}
		seen[p.Header.Type] = true
		for _, ids := range [][2]uint32{{0, 0}, {1, 0}, {1, 1}, {1, 2}} {
			p.Header.SessionID, p.Header.FrameID = ids[0], ids[1]
			f.Add(encoded(f, p, p), uint8(ids[1]))
		}
	}
}

// requireValid reads all that an end sends, which must be valid whatever it was sent.
func requireValid(t *testing.T, peer *nnrptest.Peer) {
	for p, err := peer.Next(); err == nil; p, err = peer.Next() {
		require.NoError(t, p.Validate())
	}
}

// FuzzServer sends any bytes, after the handshake and a submit or in place of them. The server must
// answer validly, go on serving others, and shut down with no goroutine left.
func FuzzServer(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte, fragment uint8) {
		bubble(t, func(t *testing.T) {
			options := []nnrp.ServerOption{unlogged, nnrp.WithCache(nnrp.CacheLimits{})}
			if fragment%2 == 1 {
				options = append(options, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) { e.Metadata() }))
			}
			server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
				if op.ID() == 1 {
					return waitForEnd(ctx, op)
				}
				return op.Reply(ctx, op.Body())
			}, options...)
			peer, bare := server.ScriptClient(), nnrptest.NewLink()
			peer.Submit(1, nil)
			peer.Link.ToServer.Fragment(int(fragment))
			server.Accept(bare)
			go io.Copy(io.Discard, bare.Client) //nolint:errcheck // only the server's fate matters
			_, _ = peer.Link.Client.Write(forSession(peer.SessionID, data))
			_, _ = bare.Client.Write(data)
			requireValid(t, peer)
			peer.Link.Cut()
			bare.Cut()

			session, _ := server.Session()
			start(t, session, say(""))
			requireEcho(t, session, 1)
			require.NoError(t, session.Close())
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.NotErrorIs(t, server.Shutdown(ctx), context.DeadlineExceeded) // it may report the links that were cut
		})
	})
}

// forSession readdresses the packets for session 1, which the seeds name, since a server's ids are random.
func forSession(id uint32, data []byte) []byte {
	data = bytes.Clone(data)
	for rest := data; len(rest) >= gen.HeaderSize; {
		p := rawpacket.Packet(rest)
		if p.Header().SessionID == 1 {
			rawpacket.Put(p, rawpacket.Field(rawpacket.HeaderLayout, "session_id"), uint64(id))
		}
		size, err := p.Size()
		if err != nil {
			break
		}
		rest = rest[min(size, len(rest)):]
	}
	return data
}

// FuzzClient answers a Submit, a Stream and a SubmitNoWait with any bytes. Each must end exactly once.
func FuzzClient(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte, fragment uint8) {
		bubble(t, func(t *testing.T) {
			session, server := nnrptest.ScriptServer(t)
			var mu sync.Mutex
			ends := map[uint64]int{}
			count := func(event nnrp.Event) {
				mu.Lock()
				defer mu.Unlock()
				if result, ok := event.Result(); ok {
					assert.Equal(t, result.State == gen.TerminalSuccess, result.Err() == nil)
					ends[result.OperationID]++
				}
			}
			var calls sync.WaitGroup
			calls.Go(func() {
				for event, err := range session.Stream(t.Context(), say("")) {
					if result, _ := event.Result(); err != nil {
						assert.ErrorIs(t, result.Err(), err)
					}
					count(event)
				}
			})
			synctest.Wait()
			calls.Go(func() {
				result, _ := session.Submit(t.Context(), say(""))
				count(result.Event)
			})
			synctest.Wait()
			start(t, session, say(""))
			calls.Go(func() {
				for event, err := session.NextEvent(t.Context()); err == nil; event, err = session.NextEvent(t.Context()) {
					count(event)
				}
			})

			server.Link.ToClient.Fragment(int(fragment))
			_, _ = server.Link.Server.Write(data)
			requireValid(t, server)
			server.Link.Cut()
			calls.Wait()
			require.Equal(t, map[uint64]int{1: 1, 2: 1, 3: 1}, ends)
		})
	})
}
