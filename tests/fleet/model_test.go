package fleet_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

var bigBigSmall = []string{"big", "big", "small"}

// stale is longer than any list is believed.
const stale = 2 * time.Second

func TestARequestGoesOnlyWhereItsModelIs(t *testing.T) {
	withFleet(t, []string{"big", "big", "small", "tiny:latest"}, func(t *testing.T, f *fleet) {
		start := time.Now()
		assert.Equal(t, addressesOf(f.replicas[2]), f.served("small"))
		assert.Equal(t, addressesOf(f.replicas[:2]...), f.served("big"))
		assert.Equal(t, addressesOf(f.replicas[3]), f.served("tiny"))
		assert.Equal(t, addressesOf(f.replicas[2]), f.served("also small"))

		a := f.chat("huge", user("hi"))
		assert.Equal(t, http.StatusNotFound, a.status)
		assert.Equal(t, "model_not_found", a.Get("error.code").Str)
		assert.Contains(t, a.Get("error.message").Str, `"huge"`)
		assert.Equal(t, http.StatusBadRequest, f.chat("", user("hi")).status, "a server says what is wrong")
		assert.Less(t, time.Since(start), time.Millisecond)
	})
}

func TestEveryOperationIsRouted(t *testing.T) {
	withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
		for _, path := range []string{"embeddings", "responses"} {
			for i := range 10 {
				assert.Equal(t, "small", f.post(path, map[string]any{"model": "small", "input": strings.Repeat("a", i)}).Get("model").Str)
			}
			assert.Equal(t, http.StatusNotFound, f.post(path, map[string]any{"model": "huge", "input": "a"}).status)
		}
		assert.Equal(t, `["big","small"]`, f.request(http.MethodGet, "models", nil).Get("data.#.id").Raw)
	})
}

func TestClientsOfAPoolShareOneSurvey(t *testing.T) {
	withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
		var observed atomic.Int32
		f.newGateway(nnrp.WithClientOptions(nnrp.WithObserver(nnrp.Observer{
			OperationEnd: func(context.Context, nnrp.OperationSummary) { observed.Add(1) },
		})))
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				got, err := openai.NewClient(f.pool).Chat(t.Context(), map[string]any{"model": "small", "messages": []openai.Message{user("hi")}})
				assert.NoError(t, err)
				assert.Equal(t, f.replicas[2].address, got.Text())
			})
		}
		callers.Wait()
		models, err := openai.NewClient(f.pool).Models(t.Context())
		require.NoError(t, err)
		require.Len(t, models, 2)
		assert.Equal(t, []string{"big", "small"}, []string{models[0].ID, models[1].ID})

		time.Sleep(time.Hour)
		lists, _ := f.replicas[0].counts()
		assert.Equal(t, 1, lists)
		assert.EqualValues(t, 50, observed.Load(), "an observer sees only the program's own requests")
	})
}

func TestAnyNameServesWhereNoOtherModelCouldBeMeant(t *testing.T) {
	withFleet(t, []string{"a.gguf"}, func(t *testing.T, f *fleet) {
		assert.Equal(t, addressesOf(f.replicas...), f.served("gpt-4o"))
		lists, _ := f.replicas[0].counts()
		assert.Zero(t, lists)
	})
	withFleet(t, []string{"a.gguf", "a.gguf"}, func(t *testing.T, f *fleet) {
		assert.Equal(t, addressesOf(f.replicas...), f.served("gpt-4o"))
	})
	withFleet(t, []string{"big", "small"}, func(t *testing.T, f *fleet) {
		f.served("small")
		require.NoError(t, f.pool.SetAddresses(addressesOf(f.replicas[0])))
		assert.Equal(t, http.StatusNotFound, f.chat("small", user("hi")).status, "that name is known to be another model's")
	})
}

func TestAServerThatCannotListTakesWhatNoOtherClaims(t *testing.T) {
	chatsOnly := func(ctx context.Context, op *nnrp.Operation) error {
		request, err := openai.ParseRequest(op.Request())
		out := openai.NewWriter(ctx, op, request)
		if err == nil {
			err = out.Text("nnrp://10.0.0.3:4433")
		}
		return out.End(err)
	}
	withFleet(t, []string{"big", "", ""}, func(t *testing.T, f *fleet) {
		f.replace(f.replicas[2], chatsOnly)
		assert.Equal(t, addressesOf(f.replicas[0]), f.served("big"))
		assert.Equal(t, addressesOf(f.replicas[1:]...), f.served("other"))
	})
	withFleet(t, []string{"big", ""}, func(t *testing.T, f *fleet) {
		f.replace(f.replicas[1], func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) })
		assert.Equal(t, addressesOf(f.replicas[0]), f.served("big"), "an echo claims nothing")
	})
}

func TestAReplicaThatRestartsWithAnotherModel(t *testing.T) {
	withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
		f.served("big")
		changed := f.replicas[1]
		changed.stop()
		changed.runs(engine{model: "small"})
		f.start(changed)
		assert.Equal(t, addressesOf(f.replicas[0]), f.served("big"), "a new connection is asked at once")
		assert.Equal(t, addressesOf(f.replicas[1:]...), f.served("small"))

		changed.runs(engine{model: "new"})
		time.Sleep(stale)
		assert.Equal(t, addressesOf(f.replicas[2]), f.served("small"), "only its backend has restarted")
		assert.Equal(t, addressesOf(changed), f.served("new"))
	})
}

func TestARequestWaitsForItsModelAndTakesNoOther(t *testing.T) {
	for _, seenBefore := range []bool{false, true} {
		withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
			small := f.replicas[2]
			if seenBefore {
				f.served("small")
			}
			small.stop()
			start := time.Now()
			assert.Equal(t, addressesOf(f.replicas[:2]...), f.served("big"))
			assert.Less(t, time.Since(start), 50*time.Millisecond)

			time.Sleep(9 * time.Second)
			start = time.Now()
			assert.Equal(t, http.StatusServiceUnavailable, f.chat("small", user("hi")).status)
			assert.InDelta(t, 10, time.Since(start).Seconds(), 0.3)

			time.AfterFunc(3*time.Second, func() { f.start(small) })
			assert.Equal(t, small.address, f.chat("small", user("hi")).replica())

			small.stop()
			small.runs(engine{model: "big"})
			time.AfterFunc(3*time.Second, func() { f.start(small) })
			assert.Equal(t, http.StatusNotFound, f.chat("small", user("hi")).status)
		})
	}
}

func TestADeadlineEndsTheWaitForAModel(t *testing.T) {
	withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
		f.replicas[2].stop()
		start := time.Now()
		for _, err := range openai.NewClient(f.pool).Send(t.Context(), openai.Request{
			Body:    map[string]any{"model": "small"},
			Prepare: func(r *nnrp.Request) { r.Deadline = start.Add(time.Second) },
		}) {
			require.ErrorIs(t, err, nnrp.ErrExpired)
			require.ErrorIs(t, err, nnrp.ErrNotSent)
		}
		require.NoError(t, f.pool.Shutdown(t.Context()))
		assert.Equal(t, time.Second, time.Since(start), "nor does a shutdown wait for a list")
	})
}

func TestAReplicaThatJoins(t *testing.T) {
	withFleet(t, nil, func(t *testing.T, f *fleet) {
		big, small := f.add("big"), f.add("small")
		time.AfterFunc(time.Second, func() { assert.NoError(t, f.pool.SetAddresses(addressesOf(big, small))) })
		assert.Equal(t, addressesOf(small), f.served("small"))

		joined := f.add("new")
		require.NoError(t, f.pool.SetAddresses(addressesOf(f.replicas...)))
		assert.Equal(t, addressesOf(joined), f.served("new"))
	})
}

// slowNames resolves "small.invalid" only after a while.
type slowNames struct{}

func (slowNames) LookupHost(_ context.Context, host string) ([]string, error) {
	if host == "small.invalid" {
		time.Sleep(time.Second)
		return []string{"10.0.0.3"}, nil
	}
	return []string{"10.0.0.1", "10.0.0.2"}, nil
}

func TestANameThatIsStillLookedUpMayHaveTheModel(t *testing.T) {
	withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
		f.newGateway(nnrp.WithResolver(slowNames{}, time.Hour))
		require.NoError(t, f.pool.SetAddresses([]string{"nnrp://big.invalid:4433", "nnrp://small.invalid:4433"}))
		assert.Equal(t, addressesOf(f.replicas[2]), f.served("small"))
	})
}

func TestAWaitingRequestFollowsAChangeOfAddresses(t *testing.T) {
	withFleet(t, []string{"big", "small"}, func(t *testing.T, f *fleet) {
		f.newGateway(nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: 2}))
		f.replicas[1].runs(engine{model: "small", delay: time.Minute})
		next := f.add("small")
		time.AfterFunc(time.Second, func() { assert.NoError(t, f.pool.SetAddresses(addressesOf(f.replicas[0], next))) })
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { assert.Equal(t, "small", f.chat("small", user("hi")).Get("model").Str) })
		}
		callers.Wait()
		_, requests := next.counts()
		assert.Equal(t, 6, requests)
	})
}

func TestAReplicaWhoseBackendIsGoneGetsNoRequest(t *testing.T) {
	for _, fault := range []engine{{dead: true}, {hangs: true}} {
		withFleet(t, bigBigSmall, func(t *testing.T, f *fleet) {
			f.served("big")
			f.replicas[0].runs(fault)
			time.Sleep(stale)
			f.served("small")
			time.Sleep(5 * time.Second)
			start := time.Now()
			assert.Equal(t, addressesOf(f.replicas[1]), f.served("big"))
			assert.Less(t, time.Since(start), time.Millisecond)

			f.replicas[0].runs(engine{model: "big"})
			time.Sleep(6 * time.Second)
			f.served("small")
			assert.Equal(t, addressesOf(f.replicas[:2]...), f.served("big"))
		})
	}
}
