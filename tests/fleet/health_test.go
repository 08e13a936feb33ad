package fleet_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestReadyMeansThatAModelCanAnswer(t *testing.T) {
	for _, models := range [][]string{{"big"}, {"big", "small"}} {
		withFleet(t, models, func(t *testing.T, f *fleet) {
			for _, r := range f.replicas {
				require.NoError(t, f.ready())
				r.runs(engine{dead: true})
				time.Sleep(stale)
			}
			require.ErrorContains(t, f.ready(), "10.0.0.1")
			assert.Equal(t, http.StatusBadGateway, f.chat("big", user("hi")).status)

			f.replicas[0].runs(engine{model: "big"})
			time.Sleep(stale)
			require.NoError(t, f.ready())

			f.replicas[0].runs(engine{hangs: true})
			time.Sleep(stale)
			_ = f.ready()
			time.Sleep(5 * time.Second)
			require.ErrorContains(t, f.ready(), "no list of models within 5s")

			for _, r := range f.replicas {
				r.stop()
			}
			require.Error(t, f.ready())
		})
	}
}

func TestReadyOverASession(t *testing.T) {
	withFleet(t, []string{"big"}, func(t *testing.T, f *fleet) {
		client, err := nnrp.Dial(t.Context(), f.replicas[0].address, nnrp.WithProviders(f.Provider()))
		require.NoError(t, err)
		defer client.Close()
		session, err := client.OpenSession(t.Context())
		require.NoError(t, err)
		f.gateway = openai.NewGateway(session)
		require.NoError(t, f.ready())
		require.NoError(t, session.Close())
		time.Sleep(stale)
		require.ErrorIs(t, f.ready(), nnrp.ErrClosed)
	})
}

func TestFailedRequestsEndReadinessForAWhile(t *testing.T) {
	for _, model := range []string{"big", ""} {
		withFleet(t, []string{model}, func(t *testing.T, f *fleet) {
			failFive := func(status int) {
				f.replicas[0].runs(engine{model: model, status: status})
				for range 5 {
					require.NoError(t, f.ready())
					require.Equal(t, status, f.chat("big", user("hi")).status)
				}
			}
			failFive(http.StatusBadRequest)
			failFive(http.StatusTooManyRequests)
			failFive(http.StatusInternalServerError)
			require.ErrorContains(t, f.ready(), "5 requests in a row failed")
			time.Sleep(10 * time.Second)
			require.NoError(t, f.ready())
		})
	}
}

func TestAFullReplicaIsReady(t *testing.T) {
	withFleet(t, []string{"big"}, func(t *testing.T, f *fleet) {
		f.newGateway(nnrp.WithPoolLimits(nnrp.PoolLimits{MaxSessions: 1, MaxWaiting: 4}))
		f.replicas[0].runs(engine{model: "big", delay: time.Hour})
		require.NoError(t, f.ready())
		for range 8 {
			go f.chat("big", user("hi"))
		}
		for range 5 {
			time.Sleep(10 * time.Second)
			require.NoError(t, f.ready())
		}
	})
}

func TestBadRequestsEjectNobody(t *testing.T) {
	withFleet(t, []string{"big", "small"}, func(t *testing.T, f *fleet) {
		f.served("big")
		for _, status := range []int{http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity} {
			f.replicas[1].runs(engine{model: "small", status: status})
			for range 10 {
				require.Equal(t, status, f.chat("small", user("hi")).status)
			}
		}
		assert.False(t, f.pool.Stats().Endpoints[1].Ejected)
	})
}

func TestListsDoNotHideFailingChats(t *testing.T) {
	withFleet(t, []string{"big", "big"}, func(t *testing.T, f *fleet) {
		f.replicas[0].runs(engine{model: "big", status: http.StatusInternalServerError})
		for i := range 200 {
			f.chat("big", user(fmt.Sprint(i)))
			time.Sleep(time.Second)
		}
		_, failed := f.replicas[0].counts()
		assert.LessOrEqual(t, failed, 8)
	})
}

func TestABackendThatRefusesTheKeyIsNotReady(t *testing.T) {
	for status, ready := range map[int]bool{http.StatusUnauthorized: false, http.StatusServiceUnavailable: false, http.StatusForbidden: true} {
		withFleet(t, []string{"big"}, func(t *testing.T, f *fleet) {
			f.replicas[0].runs(engine{model: "big", listStatus: status})
			assert.Equal(t, ready, f.ready() == nil, status)
			assert.Equal(t, http.StatusOK, f.chat("big", user("hi")).status)
		})
	}
}

// The authors' adapter cannot list, and sends each failure as a result with the status 500.
func TestFailuresThatComeAsResultsCount(t *testing.T) {
	withFleet(t, []string{""}, func(t *testing.T, f *fleet) {
		f.replace(f.replicas[0], func(ctx context.Context, op *nnrp.Operation) error {
			kind := "invalid_request_error"
			if bytes.Contains(op.Body(), []byte("sound")) {
				kind = "server_error"
			}
			metadata, body, err := nnrp.PayloadResult(nnrp.Payload{
				Kind: gen.PayloadKindStructuredEvent, Semantics: gen.StreamSnapshot,
				Data: fmt.Appendf(nil, `{"type":"response.error","error":{"type":%q,"code":"c","message":"no"}}`, kind),
			})
			if err != nil {
				return err
			}
			metadata.StatusCode = http.StatusInternalServerError
			return op.SendResult(ctx, metadata, body)
		})
		for _, text := range slices.Concat(slices.Repeat([]string{"wrong"}, 5), slices.Repeat([]string{"sound"}, 5)) {
			require.NoError(t, f.ready())
			f.chat("big", user(text))
		}
		require.ErrorContains(t, f.ready(), "5 requests in a row failed")
	})
}
