//go:build python

package python

import (
	"bufio"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func TestPythonClientSurvivesADrainAndReadsAnUnnamedDrop(t *testing.T) {
	var server *nnrp.Server
	stopped := make(chan error, 1)
	server = nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if text, _ := op.Request().Text(); text == "drop" {
			return &nnrp.DropError{Retryable: true, Diagnostic: "GPU busy"}
		}
		go func() { stopped <- server.Shutdown(t.Context()) }()
		time.Sleep(500 * time.Millisecond)
		return op.Reply(ctx, []byte("finished"))
	}), nnrp.WithLimits(nnrp.Limits{CloseTimeout: 200 * time.Millisecond}))
	defer server.Close()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	require.NoError(t, err)

	client := Command(t, "testdata/drain.py", addresses[0], "drop", "drain")
	_, err = client.StdinPipe() // it stays connected, as a client in use would
	require.NoError(t, err)
	output, err := client.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Wait() })
	var events []string
	for lines := bufio.NewScanner(output); lines.Scan() && lines.Text() != "done"; {
		events = append(events, lines.Text())
	}
	require.Len(t, events, 3)
	assert.Regexp(t, "^RESULT_DROP_REASON .*GPU busy", events[0])
	assert.Regexp(t, "^FLOW_UPDATE .*HARD.*DRAIN_IN_FLIGHT_ONLY", events[1])
	assert.Regexp(t, "^RESULT_PUSH .*finished", events[2])
	assert.NoError(t, <-stopped)
}
