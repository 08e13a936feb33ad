package nnrp_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestRequestDeadlineEndsTheHandler(t *testing.T) {
	causes := make(chan error, 1)
	_, address := loopbackServer(t, anyLoopbackPort, nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return ctx.Err()
	}))
	session := loopbackSession(t, address)
	request := rawText("slow")
	result, err := nnrp.Result{}, nnrp.ErrNotSent
	for span := 20 * time.Millisecond; err != nil && span < loopbackPatience; span *= 2 { // it may pass before the send
		request.Deadline = time.Now().Add(span)
		result, err = session.Submit(loopbackContext(t), request)
	}
	require.NoError(t, err)
	var drop *nnrp.DropError
	require.ErrorAs(t, result.Err(), &drop)
	assert.Equal(t, gen.DropDeadlineExpired, drop.Reason)
	assert.ErrorIs(t, arrival(t, causes), nnrp.ErrExpired)
}
