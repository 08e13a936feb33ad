package route

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/syserr"
)

// RetryBriefly repeats a step that failed for a transient reason, for about a third of a second.
func RetryBriefly(ctx context.Context, transient func(error) bool, step func() error) error {
	const firstPause, lastPause = 10 * time.Millisecond, 160 * time.Millisecond
	for pause := firstPause; ; pause *= 2 {
		err := step()
		if err == nil || pause > lastPause || !transient(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// Redial repeats a dial that the peer hung up on: a Rust server drops an unfinished TLS or
// WebSocket handshake whenever another connection opens a session.
func Redial(ctx context.Context, dial func() error) error {
	hungUp := func(err error) bool {
		return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || syserr.Is(err, syscall.ECONNRESET)
	}
	err := RetryBriefly(ctx, hungUp, dial)
	if err != nil && ctx.Err() != nil {
		return driver.ContextError(ctx)
	}
	return err
}
