package faults_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

const (
	// childAddress is the variable that turns the test binary into a server, and childLimits has its limits in JSON.
	childAddress = "NNRP_TEST_SERVE"
	childLimits  = "NNRP_TEST_LIMITS"

	refusedTag = 13      // a child refuses an open with this client_session_tag
	holdMark   = "hold " // a child holds a request of any size that starts with this
)

// childHandler is the script language, except that it also holds large requests and those that use the cache.
func childHandler(ctx context.Context, op *nnrp.Operation) error {
	if op.Session().Open().ProfileID != gen.ProfileTensor && !bytes.HasPrefix(op.Body(), []byte(holdMark)) {
		return script.Handler.ServeNNRP(ctx, op)
	}
	_ = op.Partial(ctx, []byte("held")) // a failure ends the context too
	return waitForEnd(ctx, op)
}

func childAccept(_ context.Context, session *nnrp.ServerSession) error {
	if session.Open().ClientSessionTag == refusedTag {
		return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed}
	}
	return nil
}

func serveAsChild(address string) {
	var limits nnrp.Limits
	badLimits := json.Unmarshal([]byte(os.Getenv(childLimits)), &limits)
	server := nnrp.NewServer(nnrp.HandlerFunc(childHandler), unlogged, nnrp.WithLimits(limits), nnrp.WithAccept(childAccept), nnrp.WithCache(nnrp.CacheLimits{}))
	bound, err := server.Listen(address)
	if err = errors.Join(badLimits, err); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(bound[0])
	_, _ = io.Copy(io.Discard, os.Stdin) // until the parent has gone
	os.Exit(0)
}

type child struct {
	*exec.Cmd
	address string
}

func startChild(t *testing.T, address string) *child {
	t.Helper()
	return startChildWith(t, address, nnrp.Limits{})
}

func startChildWith(t *testing.T, address string, limits nnrp.Limits) *child {
	t.Helper()
	given, err := json.Marshal(limits)
	require.NoError(t, err)
	c := &child{Cmd: exec.Command(os.Args[0])}
	c.Env, c.Stderr = append(os.Environ(), childAddress+"="+address, childLimits+"="+string(given), "GOMEMLIMIT=off", "GOGC=100"), os.Stderr
	_, err = c.StdinPipe()
	require.NoError(t, err)
	stdout, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	t.Cleanup(c.kill)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	c.address = strings.TrimSpace(line)
	return c
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

func TestAKilledServerEndsEveryCallAndItsSuccessorServes(t *testing.T) {
	for name, address := range map[string]string{"tcp": anyPort, "unix": rustpeer.IPC.ListenLocator(t)} {
		t.Run(name, func(t *testing.T) {
			server := startChild(t, address)
			client, idle := dial(t, server.address), dial(t, server.address)
			session := open(t, client, nnrp.WithMaxInFlight(2), nnrp.WithResume(true))
			ticket, _ := session.Ticket()

			errs, sent := make(chan error), make(chan struct{})
			calls := []func() error{
				func() (err error) { _, err = session.Submit(t.Context(), say("waits for a slot")); return err },
				func() (err error) { _, err = session.NextResult(t.Context()); return err },
			}
			go func() {
				held := say("hold")
				held.Started = func(*nnrp.Session, uint64) { close(sent) }
				_, err := session.Submit(t.Context(), held)
				errs <- err
			}()
			<-sent
			var streamErr error
			for _, streamErr = range session.Stream(t.Context(), say("stream 1000000000 64")) {
				for _, call := range calls {
					go func() { errs <- call() }()
				}
				if calls != nil {
					server.kill()
				}
				calls = nil
			}
			require.ErrorIs(t, streamErr, nnrp.ErrLinkLost)
			for range 3 {
				assert.ErrorIs(t, <-errs, nnrp.ErrLinkLost)
			}
			<-idle.Done()
			assert.ErrorContains(t, idle.Err(), "the peer closed the connection")

			again := dial(t, startChild(t, server.address).address)
			_, err := again.ResumeSession(t.Context(), ticket)
			requireRefusal(t, err, gen.SessionErrorResumeRejected)
			requireEcho(t, open(t, again), 10)
		})
	}
}
