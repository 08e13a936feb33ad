package fleet_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

var system = openai.Message{Role: "system", Content: "Be brief."}

// conversation counts the follow-ups that went where the turn before them did.
type conversation struct {
	messages []openai.Message
	last     string
}

func (c *conversation) say(f *fleet, text string) (stayed bool) {
	c.messages = append(c.messages, user(text))
	a := f.chat("m", c.messages...)
	assert.Equal(f.t, http.StatusOK, a.status)
	c.messages = append(c.messages, openai.Message{Role: "assistant", Content: "So it is."})
	stayed, c.last = a.replica() == c.last, a.replica()
	return stayed
}

func TestFollowUpsStayAndTheLoadIsEven(t *testing.T) {
	starts := map[string][]openai.Message{
		"one system prompt": {system},
		"shared examples":   {system, user("2+2"), {Role: "assistant", Content: "4"}},
	}
	for name, start := range starts {
		for _, size := range []struct{ replicas, users, sessions int }{{3, 1, 0}, {3, 8, 0}, {8, 32, 0}, {4, 100, 0}, {4, 100, 4}} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				withFleet(t, slices.Repeat([]string{"m"}, size.replicas), func(t *testing.T, f *fleet) {
					const conversations, followUps = 200, 3
					f.newGateway(nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: size.sessions}))
					for _, r := range f.replicas {
						r.runs(engine{model: "m", delay: 100 * time.Millisecond})
					}
					var begun, stayed atomic.Int32
					var users sync.WaitGroup
					for u := range size.users {
						dice := rand.New(rand.NewPCG(1, uint64(u)))
						users.Go(func() {
							for n := begun.Add(1); n <= conversations; n = begun.Add(1) {
								c := conversation{messages: slices.Clone(start)}
								for turn := range 1 + followUps {
									time.Sleep(time.Duration(dice.ExpFloat64() * float64(50*time.Millisecond)))
									if c.say(f, fmt.Sprint(n, " ", turn)) {
										stayed.Add(1)
									}
								}
							}
						})
					}
					users.Wait()
					most := 0
					for _, r := range f.replicas {
						_, requests := r.counts()
						most = max(most, requests)
					}
					share, load := float64(stayed.Load())/(conversations*followUps), float64(most*size.replicas)/(conversations*(1+followUps))
					t.Logf("%.1f%% stayed; the busiest replica had %.2f times the mean", 100*share, load)
					assert.GreaterOrEqual(t, share, 0.9)
					assert.LessOrEqual(t, load, 1.25)
				})
			})
		}
	}
}

func TestAnotherGatewayFindsAConversation(t *testing.T) {
	withFleet(t, []string{"m", "m", "m"}, func(t *testing.T, f *fleet) {
		conversations := make([]conversation, 100)
		for i := range conversations {
			conversations[i].messages = []openai.Message{system}
			conversations[i].say(f, fmt.Sprint(i))
		}
		f.newGateway()
		stayed := 0
		for i := range conversations {
			if conversations[i].say(f, "Why?") {
				stayed++
			}
		}
		t.Logf("%d of 100 stayed", stayed)
		assert.GreaterOrEqual(t, stayed, 90)
	})
}

func TestOnlyTheConversationsOfALostReplicaMove(t *testing.T) {
	withFleet(t, []string{"m", "m", "m"}, func(t *testing.T, f *fleet) {
		conversations := make([]conversation, 30)
		for i := range conversations {
			conversations[i].say(f, fmt.Sprint(i))
		}
		lost := f.replicas[0]
		lost.stop()
		for i := range conversations {
			wasThere := conversations[i].last == lost.address
			assert.Equal(t, !wasThere, conversations[i].say(f, "Why?"))
		}
		f.start(lost)
		time.Sleep(5 * time.Second)
		require.Contains(t, f.served("m"), lost.address)
		for i := range conversations {
			assert.True(t, conversations[i].say(f, "And?"), "its cache is where it has moved to")
		}
	})
}

func TestConversationsThatStartAlikeAreSpread(t *testing.T) {
	withFleet(t, []string{"m", "m", "m"}, func(t *testing.T, f *fleet) {
		conversations := make([]conversation, 90)
		for turn := range 3 {
			for i := range conversations {
				stayed := conversations[i].say(f, []string{"hi", fmt.Sprint(i), "Why?"}[turn])
				assert.True(t, stayed || turn < 2)
			}
		}
		for _, r := range f.replicas {
			_, requests := r.counts()
			assert.LessOrEqual(t, float64(requests), 1.25*90)
		}
	})
}

func TestAResponseIsContinuedWhereItWasMade(t *testing.T) {
	withFleet(t, []string{"m", "m", "m"}, func(t *testing.T, f *fleet) {
		for i := range 20 {
			text := fmt.Sprint("question ", i)
			first := f.post("responses", map[string]any{"model": "m", "input": text})
			require.Equal(t, http.StatusOK, first.status)
			byID := f.post("responses", map[string]any{"model": "m", "input": "Why?", "previous_response_id": first.Get("id").Str})
			assert.Equal(t, first.replica(), byID.replica())
			byHistory := f.post("responses", map[string]any{"model": "m", "input": []any{
				map[string]any{"type": "message", "role": "user", "content": text},
				map[string]any{"type": "function_call_output", "call_id": "1", "output": "4"},
			}})
			assert.Equal(t, first.replica(), byHistory.replica())
		}
	})
}
