//go:build python

package python

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	servers "github.com/nnrpgo/nnrp-go/tests/fuzz"
)

func TestALiveStreamToASlowWorker(t *testing.T) {
	address := "tcp://" + servers.Start(t, Command(t, "testdata/few_sessions.py"))
	client, err := nnrp.Dial(t.Context(), address)
	require.NoError(t, err)
	defer client.Close()
	session, err := client.OpenSession(t.Context(), nnrp.WithMaxInFlight(2))
	require.NoError(t, err)

	for name, caller := range map[string]nnrp.Caller{"session": session, "pool": defaultPool(t, address)} {
		t.Run(name, func(t *testing.T) {
			const frames = 90
			stream := live.New(caller)
			go func() {
				defer stream.Close()
				shutter := time.Tick(time.Second / 30)
				for range frames {
					_, _ = stream.Offer(nnrp.RawRequest([]byte("0.2" + strings.Repeat(" ", 20_000))))
					<-shutter
				}
			}()
			var last live.Answer
			for answer, err := range stream.Answers(t.Context()) {
				require.NoError(t, err)
				require.NoError(t, answer.Err)
				require.Equal(t, "done", string(answer.Result.Body()), "the worker had room for it")
				last = answer
			}
			t.Logf("%+v", stream.Stats())
			assert.EqualValues(t, frames-1, last.Frame)
			assert.NotZero(t, stream.Stats().Skipped)
		})
	}
}
