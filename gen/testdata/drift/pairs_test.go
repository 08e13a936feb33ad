package drift

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// plan is what TestPairs is to try. Of two things, the first is the old revision's and the second the new one's.
type plan struct {
	Probes [2]struct{ Program, Methods string }
	Edits  []edit
}

// edit is one change of the schema, with diff's verdict.
type edit struct {
	Name    string
	Codes   [2][]int // of the messages that it touches
	Changes string
	Order   string
	Needs   string
}

// remote is a Peer in another process.
type remote struct {
	*rpc.Client
	revision int
}

func startPeer(t *testing.T, p plan, revision int) remote {
	peer := exec.Command(p.Probes[revision].Program, "-test.run=TestPeer$")
	peer.Env, peer.Stderr = append(os.Environ(), "METHODS="+p.Probes[revision].Methods), os.Stderr
	in, err := peer.StdinPipe()
	require.NoError(t, err)
	out, err := peer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, peer.Start())
	t.Cleanup(func() {
		_ = peer.Process.Kill()
		_ = peer.Wait()
	})
	return remote{rpc.NewClient(pipes{out, in}), revision}
}

func ask[T any](t *testing.T, peer remote, method string, argument any) (reply T) {
	t.Helper()
	require.NoError(t, peer.Call("Peer."+method, argument, &reply), method)
	return reply
}

// TestPairs holds each verdict against a new client with an old server, and an old client with a new server.
func TestPairs(t *testing.T) {
	text, err := os.ReadFile(os.Getenv("PLAN"))
	require.NoError(t, err)
	var p plan
	require.NoError(t, json.Unmarshal(text, &p))
	before, after := startPeer(t, p, 0), startPeer(t, p, 1)
	for _, e := range p.Edits {
		for _, pair := range []pairing{
			{name: "new client", client: after, server: before, allowed: e.Order == "any order" || e.Order == "clients first"},
			{name: "new server", client: before, server: after, allowed: e.Order == "any order" || e.Order == "servers first"},
		} {
			t.Run(e.Name+"/"+pair.name, func(t *testing.T) {
				t.Logf("diff said %s:\n%s", e.Order, e.Changes)
				pair.T, pair.edit = t, e
				pair.judge()
			})
		}
	}
}

// pairing is a client of one revision and a server of the other.
type pairing struct {
	*testing.T
	edit
	name           string
	client, server remote
	allowed        bool // by diff
}

// judge has each side send each message that the edit touches.
func (p pairing) judge() {
	failures := 0
	for _, sender := range []remote{p.client, p.server} {
		for _, code := range p.Codes[sender.revision] {
			drawn := ask[map[string][]Sample](p.T, sender, "Draw", gen.MessageType(code))
			for _, receiver := range slices.Sorted(maps.Keys(drawn)) {
				if samples := drawn[receiver]; samples[0].fromClient() == (sender == p.client) {
					failures += p.judgeSamples(samples)
				}
			}
		}
	}
	require.True(p, p.allowed || failures > 0, "diff forbids this pair, yet everything arrived")
}

// judgeSamples sends a sample that the receiver's codecs read as it was meant, and one that they do not, where there are
// such. It returns how many failed.
func (p pairing) judgeSamples(samples []Sample) (failures int) {
	_, receiver := p.ends(samples[0])
	var plain, refused, misread []Sample
	for i, meaning := range ask[[]Meaning](p.T, receiver, "Read", samples) {
		switch s := samples[i]; {
		case s.Meaning.agrees(meaning):
			plain = append(plain, s)
		case meaning.Type == "":
			refused = append(refused, s)
		default:
			misread = append(misread, s)
		}
	}
	if p.Needs != "" && len(refused) > 0 {
		result := p.tryOne(refused, false)
		require.True(p, result.sender.Withheld, "it was sent to a peer that lacks %s: %v", p.Needs, result)
		require.True(p, result.client.Succeeded[target] && result.client.Succeeded[bystander], "%v", result)
		refused = nil
	}
	if p.allowed {
		require.Empty(p, misread, "diff allows this pair")
		require.Empty(p, refused, "diff allows this pair")
	}
	if result := p.tryOne(plain, false); result != nil {
		require.True(p, result.arrived(), "a message that both revisions read alike was lost: %v", result)
		require.True(p, result.client.Succeeded[bystander], "%v", result)
	}
	if result := p.tryOne(misread, false); result != nil && !result.arrived() {
		failures++
	}
	if result := p.tryOne(refused, true); result != nil && !result.arrived() {
		failures++
		require.True(p, result.client.Succeeded[bystander], "the refusal cost another operation: %v", result)
		require.True(p, result.sender.OnOperation || result.client.Succeeded[target], "the refusal cost an operation that it did not name: %v", result)
		require.NotEmpty(p, result.sender.Told, "the sender was not told: %v", result)
	}
	return failures
}

func (p pairing) ends(s Sample) (sender, receiver remote) {
	if s.fromClient() {
		return p.client, p.server
	}
	return p.server, p.client
}

// trial is what came of sending one message on a new connection. The client is also one of the other two.
type trial struct{ sender, receiver, client Outcome }

func (t *trial) arrived() bool {
	return !t.sender.Withheld && slices.ContainsFunc(t.receiver.Received, t.sender.Sent.agrees)
}

func (t *trial) String() string {
	return fmt.Sprintf("\nsent: %+v\nsender: %+v\nreceiver: %+v", t.sender.Sent, t.sender, t.receiver)
}

// tryOne returns the trial of the first sample that its method takes, or nil if there are no samples.
func (p pairing) tryOne(samples []Sample, refused bool) *trial {
	for _, s := range samples {
		sender, _ := p.ends(s)
		ask[bool](p.T, p.client, "Connect", ask[string](p.T, p.server, "Listen", true))
		if p.Needs != "" && sender.revision == 1 {
			require.False(p, ask[bool](p.T, sender, "Supports", Question{s.fromClient(), p.Needs}), "an old peer claims %s", p.Needs)
		}
		ask[bool](p.T, sender, "Send", s)
		ask[bool](p.T, p.client, "Settle", true)
		if refused {
			ask[bool](p.T, sender, "AwaitRefusal", s.fromClient())
		}
		server, client := ask[Outcome](p.T, p.server, "Finish", false), ask[Outcome](p.T, p.client, "Finish", true)
		result := &trial{sender: server, receiver: client, client: client}
		if s.fromClient() {
			result.sender, result.receiver = client, server
		}
		if result.sender.Sent != nil || result.sender.Withheld {
			return result
		}
	}
	require.Empty(p, len(samples), "the method took none of the samples")
	return nil
}
