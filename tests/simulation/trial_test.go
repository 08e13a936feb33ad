package simulation_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// slowest is the rate, in bytes a second, from which no timer may end a link.
const slowest = 8000

// trial is one seeded test of one promise. A schedule mixes everything at the scale of milliseconds.
// A trial sets up one situation, such as minutes on a slow link, in which the outcome is certain.
type trial struct {
	*testing.T
	dice
	heavy  bool // it may move tens of megabytes, which a short run has no time for
	socket bool // connections look like sockets
	server *nnrp.Server
}

// trials runs test once for each fifty schedules.
func trials(t *testing.T, test func(*trial)) {
	eachSeed(t, (*schedules+49)/50, func(t *testing.T, seed uint64) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // lets handlers that sleep run out
		test(&trial{T: t, dice: newDice(seed), heavy: seed%25 == 0, socket: seed%2 == 0})
	})
}

func (t *trial) serve(handler nnrp.HandlerFunc, limits nnrp.Limits) {
	t.server = nnrp.NewServer(handler, nnrp.WithLimits(limits), nnrp.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { t.server.Close() })
}

// caller is a trial's client, with a session and the link under it.
type caller struct {
	*nnrp.Session
	*nnrptest.Link
	client *nnrp.Client
	trial  *trial
	served chan error // why the server ended the link
}

func (t *trial) connect(limits nnrp.Limits, options ...nnrp.SessionOption) *caller {
	c := &caller{Link: nnrptest.NewLink(), trial: t, served: make(chan error, 1)}
	var err error
	c.client, err = nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrp.NewProvider(c)), nnrp.WithLimits(limits))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.client.Detach() })
	c.Session, err = c.client.OpenSession(t.Context(), append([]nnrp.SessionOption{nnrp.WithMaxInFlight(64)}, options...)...)
	require.NoError(t, err)
	return c
}

func (c *caller) Transport() gen.TransportID { return gen.TransportTCP }

func (c *caller) Dial(context.Context, *url.URL, *tls.Config) (net.Conn, error) {
	go func() { c.served <- c.trial.server.ServeConn(asSocket(c.Server, c.trial.socket)) }()
	return asSocket(c.Client, c.trial.socket), nil
}

// slowDown gives each direction a rate, a delay and a buffer, and returns the lower rate.
func (c *caller) slowDown() int {
	d, lower := c.trial.dice, 1<<30
	for _, f := range []*nnrptest.Flow{c.ToServer, c.ToClient} {
		rate := pick(d, slowest, slowest, slowest+d.IntN(30_000), 250_000, 10_000_000)
		buffer, delay := pick(d, 16<<10, 256<<10, 4<<20), pick(d, 0, 25*time.Millisecond, 300*time.Millisecond)
		f.Rate(rate)
		f.Buffer(buffer)
		f.Delay(delay)
		c.trial.Logf("a direction of %d B/s, with a buffer of %d and a delay of %v", rate, buffer, delay)
		lower = min(lower, rate)
	}
	return lower
}

// silence makes the link carry nothing more either way, as when a cable is pulled.
func (c *caller) silence() {
	c.ToServer.StallAfter(0)
	c.ToClient.StallAfter(0)
}

// why tells how each side saw the link end.
func (c *caller) why() string {
	select {
	case err := <-c.served:
		c.served <- err
		return fmt.Sprintf("the client says: %v; the server says: %v", c.Err(), err)
	default:
		return fmt.Sprintf("the client says: %v; the server still serves it", c.Err())
	}
}

// job is a request that tells its handler what to do.
type job struct {
	ID                    int64
	Size                  int64 // of the request
	Partials, PartialSize int64
	Pace, Think           time.Duration // before each partial, and before the result
	ResultSize            int64
}

func (j job) request() nnrp.Request {
	head, _ := binary.Append(nil, binary.LittleEndian, j) // cannot fail: every field has a fixed size
	return nnrp.RawRequest(append(head, j.content(-1, j.Size)...))
}

func jobOf(op *nnrp.Operation) (j job) {
	_, _ = binary.Decode(op.Body(), binary.LittleEndian, &j)
	return j
}

// content is a body that tells whose it is and where it belongs.
func (j job) content(sequence, size int64) []byte {
	return stamped(uint32(j.ID), int(sequence), int(size))
}

// work is the handler that does a job. It overwrites what it has sent, whether the send failed or not.
func work(ctx context.Context, op *nnrp.Operation) error { return jobOf(op).run(ctx, op, func() {}) }

func (j job) run(ctx context.Context, op *nnrp.Operation, sentPartial func()) error {
	if !bytes.Equal(op.Body(), j.request().Body) {
		panic("a request arrived changed")
	}
	for i := range j.Partials {
		body := j.content(i+1, j.PartialSize)
		err := cmp.Or(sleep(ctx, j.Pace), op.Partial(ctx, body))
		scribble(body)
		if err != nil {
			return err
		}
		sentPartial()
	}
	if err := sleep(ctx, j.Think); err != nil {
		return err
	}
	body := j.content(0, j.ResultSize)
	defer scribble(body)
	return op.Reply(ctx, body)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// do runs j as a stream, and returns nil only if all of it came, intact and in order.
// It calls read, if set, after each partial, and leaves the stream if that returns an error.
func (c *caller) do(ctx context.Context, j job, read func(seen int64) error) error {
	return c.doRequest(ctx, j, j.request(), read)
}

func (c *caller) doRequest(ctx context.Context, j job, request nnrp.Request, read func(seen int64) error) error {
	defer scribble(request.Body)
	seen := int64(0)
	for event, err := range c.Stream(ctx, request) {
		if err != nil {
			return err
		}
		if result, ok := event.Result(); ok {
			if result.Err() == nil && (seen != j.Partials || !bytes.Equal(result.Body(), j.content(0, j.ResultSize))) {
				c.trial.Errorf("%+v: a wrong result came, or one after %d partials", j, seen)
			}
			return result.Err()
		}
		if body, ok := event.Partial(); ok {
			seen++
			if !bytes.Equal(body, j.content(seen, j.PartialSize)) {
				c.trial.Errorf("%+v: partial %d is not its own", j, seen)
			}
			if read == nil {
				continue
			}
			if err := read(seen); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("%+v: the stream had no terminal", j)
}

// transfers returns jobs that move about total bytes, in bodies of any size and in either direction.
func (d dice) transfers(total int64) (jobs []job) {
	count := pick[int64](d, 1, 1, 3, 20, 60)
	for id := range count {
		size := 1 + total/count/2 + d.Int64N(total/count/2)
		j := job{ID: id, Think: pick(d, 0, 0, d.span(time.Minute))}
		switch d.IntN(4) {
		case 0:
			j.Size = size
		case 1:
			j.ResultSize = size
		case 2:
			j.Size, j.ResultSize = size, size
		default:
			j.PartialSize = pick[int64](d, 500, 8000, 100_000)
			j.Partials = 1 + size/j.PartialSize
		}
		jobs = append(jobs, j)
	}
	return jobs
}
