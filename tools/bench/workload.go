package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

// kind is what a workload's operations do.
type kind int

const (
	echoing     kind = iota
	streaming        // Partials partial results of Size bytes
	sharing          // echoes on a connection that a stream keeps busy
	pacing           // tokens a millisecond apart, each timed from server to client
	connecting       // a new connection for each echo
	opening          // a session is opened and closed
	controlling      // Partials control messages, then a request that counts them
	cancelling       // a stream is left at its first token
	serving          // a handler waits for an engine; see engine.go
	idling           // InFlight sessions do nothing
)

type workload struct {
	Name                     string
	Kind                     kind
	Size, InFlight, Partials int
	Connections              int           // 0 means 1
	Result                   int           // the size of a serving workload's
	Changed                  int           // the bytes of its request that each caller rewrites between calls
	Scenes                   int           // how many such requests a caller has; 0 means 1
	Step                     time.Duration // between its tokens, or 0 for flat out
}

// driver connects, and returns what runs the job's workload.
func (j job) driver(ctx context.Context) (measure.Driver, error) {
	work, dial := j.Workload, stacks[j.Stack].dial
	body := measure.Pattern(work.Size)
	switch work.Kind {
	case serving:
		return j.servingDriver(ctx)
	case connecting:
		return measure.Calls(1, connectAndEcho(j, body)), nil
	case opening, controlling:
		return sessionDriver(ctx, j)
	}
	var l link
	var echoes []measure.Operation
	for range max(work.Connections, 1) {
		var err error
		l, err = dial(ctx, j)
		if err != nil {
			return nil, err
		}
		echoes = append(echoes, measure.Echo(l.call, body, l.release))
	}
	switch {
	case work.Kind == streaming:
		return measure.Calls(1, checkedStream(l.call, work)), nil
	case work.Kind == sharing:
		return beside(checkedStream(l.call, stream), measure.Calls(1, echoes...)), nil
	case work.Kind == pacing:
		return loneTokens(l.call), nil
	case work.Kind == cancelling:
		return measure.Calls(1, leaveStream(l.call)), nil
	case l.pipe != nil && work.InFlight > 1:
		return measure.Pipelined(work.InFlight, l.pipe, body), nil
	default:
		return measure.Calls(work.InFlight, echoes...), nil
	}
}

// The requests that are more than an echo. The Rust server knows the first.
const (
	streamCommand = "stream %d %d"
	pacedCommand  = "paced %d"
)

// sendPartials sends what a request asks for ahead of its echo. It does not change a body that it has sent.
func sendPartials(request []byte, send func([]byte) error) error {
	if len(request) == 0 || request[0] == 0 { // as measure.Pattern starts
		return nil
	}
	var count, size int
	if _, err := fmt.Sscanf(string(request), streamCommand, &count, &size); err == nil {
		return sendNumbered(count, size, send)
	}
	if _, err := fmt.Sscanf(string(request), pacedCommand, &count); err != nil {
		return fmt.Errorf("unknown request %q", request)
	}
	for range count {
		if err := send(binary.LittleEndian.AppendUint64(nil, uint64(time.Now().UnixNano()))); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func sendNumbered(count, size int, send func([]byte) error) error {
	bodies := numbered(size)
	for number := 1; number <= count; number++ {
		if err := send(bodies(number)); err != nil {
			return err
		}
	}
	return nil
}

// numbered returns the bodies of a stream: every byte of one is its number, modulo 256.
func numbered(size int) func(number int) []byte {
	all := make([]byte, 0, 256*size)
	for value := range 256 {
		for range size {
			all = append(all, byte(value))
		}
	}
	return func(number int) []byte { return all[number%256*size:][:size:size] }
}

func checkedStream(call measure.Call, work workload) measure.Operation {
	bodies := numbered(work.Size)
	operation := measure.Stream(call, fmt.Appendf(nil, streamCommand, work.Partials, work.Size), func(number int, partial []byte) error {
		if !bytes.Equal(partial, bodies(number)) {
			return fmt.Errorf("partial %d is %x", number, partial)
		}
		return nil
	})
	return func(ctx context.Context) (int, error) {
		frames, err := operation(ctx)
		if err == nil && frames != work.Partials+1 {
			err = fmt.Errorf("%d of %d partials came", frames-1, work.Partials)
		}
		return frames, err
	}
}

func connectAndEcho(j job, body []byte) measure.Operation {
	return func(ctx context.Context) (int, error) {
		l, err := stacks[j.Stack].dial(ctx, j)
		if err != nil {
			return 0, err
		}
		frames, err := measure.Echo(l.call, body, nil)(ctx)
		return frames, errors.Join(err, l.close())
	}
}

// beside repeats an unrecorded operation for as long as drive runs.
func beside(background measure.Operation, drive measure.Driver) measure.Driver {
	return func(ctx context.Context, m *measure.Meter) error {
		var over atomic.Bool
		ended := make(chan error)
		go func() {
			var err error
			for err == nil && !over.Load() {
				_, err = background(ctx)
			}
			ended <- err
		}()
		err := drive(ctx, m)
		over.Store(true)
		return errors.Join(err, <-ended)
	}
}

// loneTokens records the way of each token, by the clock that both processes share.
func loneTokens(call measure.Call) measure.Driver {
	return func(ctx context.Context, m *measure.Meter) error {
		tokens := measure.Stream(call, fmt.Appendf(nil, pacedCommand, 50), func(_ int, token []byte) error {
			m.Record(time.Since(time.Unix(0, int64(binary.LittleEndian.Uint64(token)))), 1)
			return nil
		})
		for {
			if _, err := tokens(ctx); err != nil || m.Over(m.Now()) {
				return err
			}
		}
	}
}

func leaveStream(call measure.Call) measure.Operation {
	left := errors.New("left")
	request := fmt.Appendf(nil, pacedCommand, 1_000_000)
	return func(ctx context.Context) (int, error) {
		if _, err := call(ctx, request, func([]byte) error { return left }); !errors.Is(err, left) {
			return 0, errors.Join(errors.New("the stream ended by itself"), err)
		}
		return 1, nil
	}
}
