//go:build released

// Package peer is one program that is built twice: against the release, and against this tree. So it uses only what the
// release's manual describes. Its tests are the client, and each starts the other build as its server.
package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

var (
	serverProgram = flag.String("server", os.Args[0], "the build that serves")
	serveSettings = flag.String("serve", "", "be a server with these settings, until standard input ends")
)

// patience bounds a test. Only a hang reaches it, so that a busy machine fails nothing.
const patience = 40 * time.Second

func TestMain(m *testing.M) {
	flag.Parse()
	if *serveSettings == "" {
		os.Exit(m.Run())
	}
	var s settings
	if err := json.Unmarshal([]byte(*serveSettings), &s); err != nil {
		log.Fatal(err)
	}
	if err := serve(s); err != nil {
		log.Fatal(err)
	}
}

// remote is a server in a process of its own.
type remote struct {
	t       *testing.T
	ctx     context.Context
	address string
	input   io.WriteCloser
	wait    func() error
}

func start(t *testing.T, s settings) *remote {
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	cmd := exec.Command(*serverProgram, "-serve="+string(encoded))
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	r := &remote{t: t, ctx: ctx, input: input, wait: sync.OnceValue(cmd.Wait)}
	t.Cleanup(func() {
		input.Close()
		assert.NoError(t, r.wait(), "the server failed")
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	r.address = strings.TrimSpace(line)
	return r
}

// drain makes the server call Shutdown, and then exit.
func (r *remote) drain() {
	_, err := fmt.Fprintln(r.input)
	require.NoError(r.t, err)
}

func (r *remote) connect(options ...nnrp.ClientOption) *nnrp.Client {
	client, err := nnrp.Connect(r.ctx, r.address, options...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { client.Close() })
	return client
}

// session opens one on a new connection.
func (r *remote) session(options ...nnrp.SessionOption) *nnrp.Session {
	session, err := r.connect().OpenSession(r.ctx, options...)
	require.NoError(r.t, err)
	return session
}

func (r *remote) pool(others ...string) *nnrp.Pool {
	pool, err := nnrp.NewPool(append(others, r.address))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { pool.Close() })
	return pool
}

// call returns the body of the result, and stops the test if there is none.
func (r *remote) call(caller nnrp.Caller, request nnrp.Request) []byte {
	r.t.Helper()
	result, err := nnrp.Call(r.ctx, caller, request)
	require.NoError(r.t, err)
	return result.Body()
}

// await asks the server until what its handlers have done satisfies reached.
func (r *remote) await(caller nnrp.Caller, reached func(tally) bool) tally {
	r.t.Helper()
	for {
		var now tally
		require.NoError(r.t, json.Unmarshal(r.call(caller, order{Do: report}.request()), &now))
		if reached(now) {
			return now
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func running(count int) func(tally) bool { return func(now tally) bool { return now.Running == count } }
