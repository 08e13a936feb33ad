package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/internal/wire"
)

const tokenSize = 16

// engine stands in for a model server's scheduler: one goroutine, which in each step gives every
// running request one token through that request's channel. Every contender's handler waits on it.
type engine struct {
	work     workload
	requests chan *generation
	result   []byte
}

type generation struct {
	tokens chan []byte // closed after the last
	given  int
}

func startEngine(work workload) *engine {
	e := &engine{work: work, requests: make(chan *generation, work.InFlight), result: measure.Pattern(work.Result)}
	go e.run()
	return e
}

func (e *engine) run() {
	token := numbered(tokenSize)
	var running []*generation
	var steps <-chan time.Time
	if e.work.Step > 0 {
		steps = time.Tick(e.work.Step)
	}
	for {
		if len(running) == 0 {
			running = append(running, <-e.requests)
		}
		if steps != nil {
			<-steps
		}
		for range len(e.requests) {
			running = append(running, <-e.requests)
		}
		running = slices.DeleteFunc(running, func(g *generation) bool {
			if g.given < e.work.Partials {
				g.given++
				g.tokens <- token(g.given)
			}
			if g.given < e.work.Partials {
				return false
			}
			close(g.tokens)
			return true
		})
	}
}

// generate is the body of a handler: it sends each token, and returns the result.
func (e *engine) generate(ctx context.Context, requestSize int, send func([]byte) error) ([]byte, error) {
	if requestSize != e.work.Size {
		return nil, fmt.Errorf("a request has %d bytes, not %d", requestSize, e.work.Size)
	}
	// With a buffer of a few tokens, one handler that is late does not hold up the step.
	g := &generation{tokens: make(chan []byte, min(e.work.Partials, 8))}
	e.requests <- g
	for {
		select {
		case token, more := <-g.tokens:
			if !more {
				return e.result, nil
			}
			if err := send(token); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// engineRequest starts with what the Rust server needs to know of the workload.
func engineRequest(work workload) []byte {
	body := measure.Pattern(work.Size)
	for i, n := range []int{work.Partials, int(work.Step.Microseconds()), work.Result} {
		binary.LittleEndian.PutUint32(body[4*i:], uint32(n))
	}
	return body
}

// servingDriver gives each caller a goroutine, and has it make one call or stream for each request.
// Real callers have deadlines, so every stack's requests get one here.
func (j job) servingDriver(ctx context.Context) (measure.Driver, error) {
	work, stack := j.Workload, stacks[j.Stack]
	connections := max(work.Connections, 1)
	if stack.oneCallAtATime {
		connections = work.InFlight
	}
	request, tokens := engineRequest(work), numbered(tokenSize)
	var links []link
	for range connections {
		l, err := stack.dial(ctx, j)
		if err != nil {
			return nil, err
		}
		links = append(links, l)
	}
	callers := make([]measure.Operation, work.InFlight)
	for i := range callers {
		l := links[i%connections]
		if l.newCaller != nil {
			l.call = l.newCaller()
		}
		if work.Changed > 0 {
			callers[i] = changingScene(l, work)
		} else {
			callers[i] = checkedGeneration(l, work, request, tokens)
		}
		if j.Stack != noTimeout {
			callers[i] = withTimeout(callers[i])
		}
	}
	return measure.Calls(work.InFlight, callers...), nil
}

// callTimeout is long enough that no call reaches it.
const callTimeout = time.Minute

func withTimeout(operation measure.Operation) measure.Operation {
	return func(ctx context.Context) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return operation(ctx)
	}
}

func checkedGeneration(l link, work workload, request []byte, tokens func(int) []byte) measure.Operation {
	var count int
	var partial func([]byte) error
	if work.Partials > 0 {
		partial = func(token []byte) error {
			count++
			if !bytes.Equal(token, tokens(count)) {
				return fmt.Errorf("token %d is %x", count, token)
			}
			return nil
		}
	}
	// Comparing whole results would be a good part of what is timed, so only their ends are.
	end := measure.Pattern(work.Result)[work.Result-tokenSize:]
	check := func(result []byte) error {
		if count != work.Partials || len(result) != work.Result || !bytes.HasSuffix(result, end) {
			return fmt.Errorf("%d tokens and a result of %d bytes came, which is not what was sent", count, len(result))
		}
		return nil
	}
	return func(ctx context.Context) (int, error) {
		if l.lend != nil {
			return 1, l.lend(ctx, request, check)
		}
		count = 0
		result, err := l.call(ctx, request, partial)
		if err == nil {
			err = check(result)
		}
		if l.release != nil {
			l.release(result)
		}
		return count + 1, err
	}
}

// receiveAll takes an answer from a protocol whose messages have no types: the tokens, and then the result.
func receiveAll(tokens int, receive func() ([]byte, error), partial func([]byte) error) ([]byte, error) {
	for range tokens {
		token, err := receive()
		if err == nil {
			err = partial(token)
		}
		if err != nil {
			return nil, err
		}
	}
	return receive()
}

// newMessage is memory for a received message, which a contender that reuses takes from a pool.
func (j job) newMessage(size int) []byte {
	if j.reuses() && size > wire.MaxSmallBody {
		return wire.NewBody(size)
	}
	return make([]byte, size)
}

// release undoes newMessage.
func (j job) release(message []byte) {
	if j.reuses() {
		wire.Recycle(message)
	}
}
