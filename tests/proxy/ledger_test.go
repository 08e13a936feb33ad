//go:build haproxy

package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const partials = 3

// ledger sets what each request's caller was told against how often a handler ran it.
type ledger struct {
	next atomic.Int64

	mu   sync.Mutex
	runs map[string]int
	told map[string]error
}

func newLedger() *ledger { return &ledger{runs: map[string]int{}, told: map[string]error{}} }

func (l *ledger) handler(served *atomic.Int64) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		served.Add(1)
		l.mu.Lock()
		l.runs[string(op.Body())]++
		l.mu.Unlock()
		// Some requests outlast the start of a drain by far.
		pause := time.Millisecond
		if id, _ := strconv.Atoi(string(op.Body())); id%200 == 1 {
			pause = 120 * time.Millisecond
		}
		for range partials {
			time.Sleep(pause)
			if err := op.Partial(ctx, op.Body()); err != nil {
				return err
			}
		}
		return op.Reply(ctx, op.Body())
	}
}

// call makes one request, by Submit and by Stream in turn.
func (l *ledger) call(ctx context.Context, pool *nnrp.Pool) {
	n := l.next.Add(1)
	id := strconv.FormatInt(n, 10)
	send := pool.Submit
	if n%2 == 1 {
		send = func(ctx context.Context, request nnrp.Request) (nnrp.Result, error) {
			return stream(ctx, pool, request)
		}
	}
	result, err := send(ctx, nnrp.RawRequest([]byte(id)))
	if err = cmp.Or(err, result.Err()); err == nil && string(result.Body()) != id {
		err = fmt.Errorf("the answer was %q", result.Body())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told[id] = err
}

func stream(ctx context.Context, pool *nnrp.Pool, request nnrp.Request) (result nnrp.Result, err error) {
	seen := 0
	for event, eventErr := range pool.Stream(ctx, request) {
		if body, _ := event.Partial(); string(body) == string(request.Body) {
			seen++
		}
		result, _ = event.Result()
		err = eventErr
	}
	if result.Err() == nil && seen != partials {
		return result, fmt.Errorf("%d of %d partials came", seen, partials)
	}
	return result, err
}

// audit checks that no caller was misled. It counts the failures, and those of them that a handler ran.
func (l *ledger) audit(t *testing.T) (failed, cutOff int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	require.Len(t, l.told, int(l.next.Load()))
	for id, err := range l.told {
		runs := l.runs[id]
		drop, dropped := errors.AsType[*nnrp.DropError](err)
		switch {
		case err == nil:
			require.Equal(t, 1, runs, "request %s succeeded", id)
			continue
		case errors.Is(err, nnrp.ErrNotSent), dropped && drop.Retryable:
			require.Zero(t, runs, "request %s was said to be safe to repeat: %v", id, err)
		default:
			require.ErrorIs(t, err, nnrp.ErrLinkLost, "request %s", id)
			require.LessOrEqual(t, runs, 1, "request %s", id)
		}
		failed, cutOff = failed+1, cutOff+runs
	}
	return failed, cutOff
}
