//go:build python

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
	"github.com/nnrpgo/nnrp-go/tests/python"
)

// worker is a Python process that runs worker.py.
type worker struct {
	*testing.T
	cmd     *exec.Cmd
	address string
	stdin   io.Writer
	stdout  *bufio.Reader
}

func startWorker(t *testing.T, args ...string) *worker {
	cmd := python.Command(t, append([]string{"-B"}, args...)...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	w := &worker{T: t, cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout)}
	w.address = w.line()
	return w
}

func (w *worker) line() string {
	line, err := w.stdout.ReadString('\n')
	require.NoError(w, err)
	return strings.TrimSpace(line)
}

func (w *worker) connect() (*nnrp.Client, *nnrp.Session) {
	client, err := nnrp.Dial(w.Context(), w.address)
	require.NoError(w, err)
	w.Cleanup(func() { _ = client.Detach() })
	session, err := client.OpenSession(w.Context())
	require.NoError(w, err)
	return client, session
}

// The rest is for the model of testdata/counting.py.

func order(name string) tensor.Map { return tensor.Map{name: tensor.New([]bool{true})} }

func (w *worker) submit(session *nnrp.Session, name string) uint64 {
	request, err := order(name).Request()
	require.NoError(w, err)
	id, err := session.SubmitNoWait(w.Context(), request)
	require.NoError(w, err)
	return id
}

// occupy keeps the session's thread inside the model until release is called.
func (w *worker) occupy(session *nnrp.Session) (release func()) {
	w.submit(session, "wait")
	require.Equal(w, "waiting", w.line())
	return func() {
		_, err := io.WriteString(w.stdin, "\n")
		require.NoError(w, err)
	}
}

func (w *worker) count(session *nnrp.Session, what string) int64 {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	outputs, err := tensor.Call(ctx, session, order("count"), nil)
	require.NoError(w, err)
	counts, err := tensor.Get[int64](outputs, what)
	require.NoError(w, err)
	return counts[0]
}

func TestABusySessionHoldsUpNoOther(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	_, busy := w.connect()
	release := w.occupy(busy)
	defer release()
	for others := range int64(12) {
		_, session := w.connect()
		assert.Equal(t, others+2, w.count(session, "sessions"))
	}
}

func TestACancelledRequestIsNotRun(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	client, session := w.connect()
	release := w.occupy(session)
	for range 100 { // more than the worker keeps waiting
		require.NoError(t, session.CancelOperation(t.Context(), w.submit(session, "count")))
	}
	_, err := client.OpenSession(t.Context()) // its ack shows that the runtime has read all before it
	require.NoError(t, err)
	release()
	assert.EqualValues(t, 2, w.count(session, "run"))
}

func TestACancelThatComesTooLateCostsNothingElse(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	_, session := w.connect()
	running := w.submit(session, "wait")
	require.Equal(t, "waiting", w.line())
	require.NoError(t, session.Cancel(t.Context(), gen.ControlRequestMetadata{OperationID: running}, nil))
	_, err := io.WriteString(w.stdin, "\n")
	require.NoError(t, err)
	assert.EqualValues(t, 2, w.count(session, "run"))
}

func TestAClientThatLeavesFreesItsThread(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	closing, _ := w.connect()
	idle, _ := w.connect()
	busy, session := w.connect()
	release := w.occupy(session)
	require.NoError(t, closing.Close())
	require.NoError(t, idle.Detach())
	require.NoError(t, busy.Detach())
	release()

	_, session = w.connect()
	deadline := time.Now().Add(time.Minute)
	for w.count(session, "sessions") != 1 {
		require.True(t, time.Now().Before(deadline), "the threads of the other sessions go on")
	}
}

func TestABadRequestCostsOnlyItself(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	_, session := w.connect()
	unknownToNumPy, err := tensor.Map{"x": tensor.New([]tensor.BFloat16{0})}.Request()
	require.NoError(t, err)
	for _, request := range []nnrp.Request{nnrp.RawRequest(nil), nnrp.RawRequest([]byte("junk")), nnrp.TokenRequest("text"), unknownToNumPy} {
		_, err := nnrp.Call(t.Context(), session, request)
		assertDrop(t, err, gen.DropCapabilityMismatch, "want one payload of named tensors")
	}
	for _, failure := range []string{"fail", "huge"} {
		_, err = tensor.Call(t.Context(), session, order(failure), nil)
		assertDrop(t, err, gen.DropNone, "the model failed")
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.EqualValues(t, 3, w.count(session, "run"))
}

func TestAnOutputThatIsAViewArrivesInOrder(t *testing.T) {
	_, session := startWorker(t, "testdata/counting.py").connect()
	outputs, err := tensor.Call(t.Context(), session, tensor.Map{"transpose": tensor.New([]int32{1, 2, 3, 4, 5, 6}, 2, 3)}, nil)
	require.NoError(t, err)
	assert.Equal(t, tensor.Map{"transpose": tensor.New([]int32{1, 4, 2, 5, 3, 6}, 3, 2)}, outputs)
}

func TestAnInterruptEndsTheWorkerThoughASessionIsOpen(t *testing.T) {
	w := startWorker(t, "testdata/counting.py")
	_, session := w.connect()
	require.EqualValues(t, 1, w.count(session, "sessions"))
	require.NoError(t, w.cmd.Process.Signal(os.Interrupt))
	assert.EqualError(t, w.cmd.Wait(), "signal: interrupt")
}

func assertDrop(t *testing.T, err error, reason gen.DropReason, diagnostic string) {
	t.Helper()
	var drop *nnrp.DropError
	require.ErrorAs(t, err, &drop)
	assert.Equal(t, reason, drop.Reason)
	assert.Contains(t, drop.Diagnostic, diagnostic)
}
