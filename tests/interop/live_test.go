package interop

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestALiveStreamOutlivesTheRestartOfARustServer(t *testing.T) {
	t.Parallel()
	server := rustpeer.StartServer(t, rustpeer.TCP)
	pool, err := nnrp.NewPool([]string{server.Locator})
	require.NoError(t, err)
	defer pool.Close()

	// The camera runs until the reader has seen enough. The server echoes each frame.
	stream := live.New(pool)
	go func() {
		for i := 0; ; i++ {
			if _, err := stream.Offer(nnrp.RawRequest(fmt.Appendf(nil, "%020000d", i))); err != nil {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	}()
	var last live.Answer
	results := 0
	for answer, err := range stream.Answers(bounded(t)) {
		require.NoError(t, err)
		last = answer
		if answer.Err != nil {
			require.ErrorIs(t, answer.Err, nnrp.ErrLinkLost)
			continue
		}
		require.Equal(t, fmt.Sprintf("%020000d", answer.Frame), string(answer.Result.Body()))
		results++
		switch results {
		case 30:
			server.Restart(t)
		case 90:
			stream.Close()
		}
	}
	assert.NoError(t, last.Err)
	assert.Equal(t, stream.Stats().Offered, last.Frame+1)
}
