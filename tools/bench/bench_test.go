package main

import (
	"bytes"
	"context"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

func TestMain(m *testing.M) {
	if _, isChild := os.LookupEnv(jobVariable); isChild {
		main()
		return
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or each child takes a second to end
	m.Run()
}

func TestEveryContenderCarrierAndKindOfWorkloadRuns(t *testing.T) {
	var out bytes.Buffer
	chart := filepath.Join(t.TempDir(), "chart.svg")
	for _, flags := range []string{
		"-suite echo -carriers ipc",
		"-suite serving -workloads worker-64,embed -chart " + chart,
		"-suite conditions -carriers tls -workloads decode -contenders go,grpc,drpc,http",
		"-suite rust -workloads short-stream,image-apart",
		"-suite serving,objects -carriers tcp -workloads scene,1000-of-1000 -contenders go-object,go-attach,http-pooled",
		"-suite carriers -workloads unary",
		"-suite sizes,tensors -workloads 0,1x3x224x224",
		"-suite latency,api,codec,idle",
	} {
		require.NoError(t, run(t.Context(), strings.Fields(flags+" -duration 1ms -idle 1ms -rounds 1"), &out, io.Discard), flags)
	}
	assert.Contains(t, out.String(), "| ipc large with opt-in reuse ")
	assert.Contains(t, out.String(), "| Resident MiB ")
	drawn, err := os.ReadFile(chart)
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(drawn, new(struct{})))
	assert.Contains(t, string(drawn), ">embed<")
	assert.NotRegexp(t, "NaN|Inf|failed", out.String())
}

func TestFlagsNarrowTheRunAndWriteProfiles(t *testing.T) {
	var out bytes.Buffer
	dir := t.TempDir()
	args := []string{"-workloads", "unary", "-carriers", "ipc", "-contenders", "go,bare", "-duration", "4ms", "-rounds", "2", "-profiles", dir}
	require.NoError(t, run(t.Context(), args, &out, io.Discard))
	assert.Regexp(t, `\| Workload +\| go +\| bare +\|`, out.String())
	assert.NotContains(t, out.String(), "tcp")
	assert.FileExists(t, filepath.Join(dir, "ipc-unary-go-client.pprof"))
	assert.FileExists(t, filepath.Join(dir, "ipc-unary-go-server.pprof"))

	assert.ErrorContains(t, run(t.Context(), []string{"-workloads", "unery"}, &out, io.Discard), `no "unery"`)
}

func TestAFailedContenderFailsTheRun(t *testing.T) {
	var out bytes.Buffer
	args := []string{"-workloads", "unary", "-contenders", rustTuned, "-peer", filepath.Join(t.TempDir(), "missing")}
	require.ErrorIs(t, run(t.Context(), args, &out, io.Discard), os.ErrNotExist)
	assert.Contains(t, out.String(), "| failed")
}

func TestStreamsAreChecked(t *testing.T) {
	work := workload{Size: 2, Partials: 2}
	for want, partials := range map[string][][]byte{"partial 2 is 0203": {{1, 1}, {2, 3}}, "1 of 2 partials": {{1, 1}}} {
		_, err := checkedStream(func(_ context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
			for _, piece := range partials {
				if err := partial(piece); err != nil {
					return nil, err
				}
			}
			return body, nil
		}, work)(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestServingCallsHaveDeadlines(t *testing.T) {
	for name, want := range map[string]bool{"nnrp": true, "grpc-engine": true, "drpc": true, "http": true, noTimeout: false} {
		original := stacks[name]
		t.Cleanup(func() { stacks[name] = original })
		var hasDeadline bool
		stacks[name] = stack{dial: func(context.Context, job) (link, error) {
			return link{call: func(ctx context.Context, _ []byte, _ func([]byte) error) ([]byte, error) {
				_, hasDeadline = ctx.Deadline()
				return measure.Pattern(worker1.Result), nil
			}}, nil
		}}
		drive, err := job{Stack: name, Workload: worker1}.driver(t.Context())
		require.NoError(t, err)
		require.NoError(t, drive(t.Context(), measure.NewMeter(0)))
		assert.Equal(t, want, hasDeadline, name)
	}
}

func TestStockRustEndsAreNotTuned(t *testing.T) {
	for _, c := range rustTable().rows[0].cells {
		ends := contenders[c.contender]
		assert.Equal(t, rustDefault, ends.server)
		assert.NotContains(t, rustArguments(job{}.as(clientRole, ends.client)), "--nodelay")
	}
	assert.Equal(t, []string{"serve", "here", "--lean", "--max-in-flight", "64", "--engine"},
		rustArguments(job{Address: "here", Workload: worker64}.as(serverRole, rustDefault)))
}

func TestRatiosUseMediansAndTheBestPeer(t *testing.T) {
	of := func(name string, rates ...float64) *cell {
		c := &cell{contender: name}
		for _, r := range rates {
			c.samples = append(c.samples, sample{Figures: measure.Figures{FramesPerSecond: r}})
		}
		return c
	}
	r := row{cells: []*cell{of("go", 900, 100, 300), of(rustDefault, 10), of(rustTuned, 100, 200)}}
	assert.Equal(t, "2.00x", ratio(r.cell("go"), r.best(rustForms...)))
	assert.Equal(t, "150 ±33%", withSpread(r.cell(rustTuned), rate))
}
