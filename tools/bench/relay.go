package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

const relayStreams = 256

// relays gives each contender's two hops, from the backend outwards.
var relays = map[string][2]string{
	"gateway":       {"chat-handler", "chat-gateway"},
	"reverse-proxy": {"reverse-proxy", "reverse-proxy"},
}

// relayTable compares what two hops between an OpenAI client and its backend cost.
func relayTable() *table {
	t := &table{title: "Relaying 256 streamed chats", duration: 2 * time.Second, print: printRelay}
	for _, work := range []workload{
		{Name: "relay", Kind: pacing, Partials: 50},
		{Name: "relay-flat-out", Kind: streaming, Partials: 200},
	} {
		r := row{carrier: "tcp", workload: work.Name}
		for _, name := range []string{"gateway", "reverse-proxy"} {
			r.cells = append(r.cells, &cell{contender: name, run: func(ctx context.Context, s *settings, plan measure.Plan) (sample, error) {
				return runRelay(ctx, s, name, job{Carrier: r.carrier, Workload: work, Plan: plan})
			}})
		}
		t.rows = append(t.rows, r)
	}
	return t
}

// runRelay gives the backend and each hop a process, and is the client itself. It counts the hops'
// whole CPU time and every token, so it needs no warm-up.
func runRelay(ctx context.Context, s *settings, name string, j job) (measured sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience+j.Plan.Duration)
	defer cancel()
	var chain []*process
	defer func() {
		for i, p := range slices.Backward(chain) {
			err = errors.Join(err, p.stop())
			if i > 0 {
				measured.server.cpu += p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
			}
		}
	}()
	for i, stack := range []string{"chat-backend", relays[name][0], relays[name][1]} {
		p, err := startEnd(ctx, s, fmt.Sprint(name, "-", i), j.as(serverRole, stack))
		if err != nil {
			return sample{}, err
		}
		chain = append(chain, p)
		j.Address, err = p.line()
		if err != nil {
			return sample{}, err
		}
	}
	client := &http.Client{Transport: relayTransport()}
	defer client.CloseIdleConnections()
	events, meter := chatEvents(j.Workload.Partials), measure.NewMeter(j.Plan.Duration)
	err = measure.Calls(relayStreams, func(ctx context.Context) (int, error) { return chatOnce(ctx, client, j, events) })(ctx, meter)
	return sample{Figures: meter.Figures()}, err
}

var chatRequest = `{"model":"bench","stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 86) + `"}]}`

// chatOnce checks that each chunk arrives as the backend sent it.
func chatOnce(ctx context.Context, client *http.Client, j job, want [][]byte) (tokens int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, j.Address+"/v1/chat/completions", strings.NewReader(chatRequest))
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			continue
		}
		if len(want) == 0 || !bytes.Equal(lines.Bytes(), bytes.TrimSpace(want[0])) {
			return 0, fmt.Errorf("an unexpected line came: %s", lines.Bytes())
		}
		want = want[1:]
	}
	if len(want) > 0 {
		return 0, errors.Join(errors.New("a stream was cut short"), lines.Err())
	}
	return j.Workload.Partials, nil
}

func cpuPerToken(s sample) float64 { return s.server.cpu.Seconds() * 1e6 / float64(s.Frames) }

func printRelay(w io.Writer, t *table) {
	t.printMatrix(w, "Microseconds of CPU time that the two hops spend on a token:", func(c *cell) string { return withSpread(c, cpuPerToken) })
	t.printMatrix(w, "Tokens per second:", func(c *cell) string { return withSpread(c, rate) })
	lines := [][]string{{"Workload", "Against the proxies"}}
	for _, r := range t.rows {
		if ours, theirs := r.cell("gateway"), r.cell("reverse-proxy"); ours != nil && theirs != nil {
			share := ours.median(cpuPerToken) / theirs.median(cpuPerToken)
			lines = append(lines, []string{r.label(), fmt.Sprintf("%.2fx", share)})
		}
	}
	printMarkdown(w, "Our CPU time:", lines)
	fmt.Fprint(w, `
- gateway: openai.Gateway on a Pool, and then openai.Handler
- reverse-proxy: two of httputil.ReverseProxy, with kept connections and pooled buffers
- relay: each chat has 50 tokens, one every 10 ms; relay-flat-out: 200, with no pause
`)
}
