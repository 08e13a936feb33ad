package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestEveryCommandHasExamplesAndJSON(t *testing.T) {
	for _, name := range []string{"serve", "call", "chat", "probe", "bench", "decode", "encode"} {
		assert.Regexp(t, `(?s)Examples:.*nnrp `+name+`.*--json`, succeeds(t, "", name, "--help"))
	}
	assert.Contains(t, succeeds(t, "", "serve", "--help"), "(default [nnrp://127.0.0.1:4433])")
}

func TestWrongCommandLines(t *testing.T) {
	const address = "nnrp://127.0.0.1:1" // never dialled
	missing := t.TempDir() + "/missing"
	for line, message := range map[string]string{
		"cal":                              "unknown command",
		"call":                             "address is missing",
		"call /run/nnrp.sock hi":           "must start with nnrp://",
		"call 127.0.0.1:/1 hi":             "must start with nnrp://",
		"call http://127.0.0.1 hi":         "must start with nnrp://",
		"call " + address + " hi --file x": "not both",
		"call " + address + " hi --ca " + missing:     missing,
		"call " + address + " hi --native " + missing: "--native: ",
		"probe " + address + " --policy fast":         "prefer_quic",
		"probe " + address + " --route 1.2.3.4":       "--route must start with",
		"probe " + address + " more":                  `unexpected argument "more"`,
		"bench " + address + " --in-flight 0":         "--in-flight must be",
		"bench " + address + " --size -1":             "--size must be",
		"bench " + address + " --duration 5":          "missing unit",
		"chat " + address:                             `"model" not set`,
		"chat " + address + " --model m":              "no question",
		"serve --cert x":                              "key",
		"serve --openai nonsense":                     "openai",
		"serve --listen http://127.0.0.1:0":           "must start with nnrp://",
	} {
		piped(t, "", strings.Fields(line)...).failsWith(t, exitUsage, message)
	}
}

func TestServeAndCallOnEveryCarrier(t *testing.T) {
	cert := rustpeer.NewCert(t)
	plain := []string{anyPort, rustpeer.IPC.ListenLocator(t), rustpeer.WS.ListenLocator(t)}
	secure := []string{"nnrps://127.0.0.1:0", rustpeer.QUIC.ListenLocator(t), rustpeer.WSS.ListenLocator(t)}
	args := []string{"--partials", "2", "--cert", cert.CertFile, "--key", cert.KeyFile}
	for _, address := range slices.Concat(plain, secure) {
		args = append(args, "--listen", address)
	}
	for i, address := range servingAll(t, 6, args...) {
		args := []string{"call", address, "to", "be"}
		if i >= len(plain) {
			policy := []string{"force_tcp", "force_quic", "force_websocket"}[i-len(plain)]
			piped(t, "", append(args, "--policy", policy)...).failsWith(t, exitUnreachable, "certificate")
			args = append(args, "--ca", cert.CertFile)
		}
		assert.Equal(t, "partial 0000001\npartial 0000002\nto be", succeeds(t, "", args...), address)
	}
}

func TestTheRustClientIsServed(t *testing.T) {
	address := serving(t, "--listen", anyPort)
	rustpeer.RunClient(t, strings.Replace(address, "nnrp", "tcp", 1), nil, "echo", "100000")
}

func TestClientCertificates(t *testing.T) {
	server, client := rustpeer.NewCert(t), rustpeer.NewCert(t)
	bundle := fileOf(t, slices.Concat([]byte("\ufeff"),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.DER}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: client.DER})))
	address := serving(t, "--listen", "nnrps://127.0.0.1:0", "--cert", server.CertFile, "--key", server.KeyFile, "--client-ca", client.CertFile)
	call := []string{"call", address, "hi", "--policy", "force-tcp"}
	piped(t, "", "serve", "--listen", "127.0.0.1:0", "--cert", server.CertFile, "--key", server.KeyFile).failsWith(t, exitUsage, "no effect on plaintext")
	identified := slices.Concat(call, []string{"--cert", client.CertFile, "--key", client.KeyFile})
	for _, trust := range [][]string{{"--ca", bundle}, {"--ca", server.CertFile, "--server-name", "localhost"}, {"--insecure"}} {
		assert.Equal(t, "hi", succeeds(t, "", slices.Concat(identified, trust)...))
	}
	piped(t, "", append(call, "--ca", bundle)...).failsWith(t, exitUnreachable, "no route")
	piped(t, "", append(identified, "--ca", server.CertFile, "--server-name", "other")...).failsWith(t, exitUnreachable, "not other")
}

func TestCallSendsFilesAndInputExactly(t *testing.T) {
	address := strings.TrimPrefix(serving(t, "--listen", "127.0.0.1:0"), "nnrp://")
	structured := string(nnrp.TokenRequest("inner").Body)
	for _, body := range []string{"", "\ufeffline\r\n\x1b[2J", string(measure.Pattern(300_000)), structured} {
		assert.True(t, body == succeeds(t, body, "call", address))
		assert.True(t, body == succeeds(t, "", "call", address, "--raw", "--file", fileOf(t, []byte(body))))
	}
}

func TestCallTracesAndPrintsJSON(t *testing.T) {
	address := serving(t, "--listen", anyPort, "--partials", "1")
	assert.Regexp(t, `(?s)> CLIENT_HELLO .*> FRAME_SUBMIT .*operation_id=1.*< PARTIAL_RESULT .*body="partial 0000001\\n".*< RESULT_PUSH `,
		piped(t, "", "call", address, "hi", "--trace").stderr)

	got := piped(t, "\xff", "call", address, "--json", "--trace")
	type event struct{ Event, State, Text, Hex string }
	assert.Equal(t, []event{{Event: "partial_result", Text: "partial 0000001\n"}, {Event: "result", State: "success", Hex: "ff"}}, jsonLines[event](t, got.stdout))
	type frame struct{ Direction, Type, Body string }
	assert.Contains(t, jsonLines[frame](t, got.stderr), frame{"sent", "FRAME_SUBMIT", "ff"})
}

func TestAPeersBytesNeverSteerATerminal(t *testing.T) {
	const attack = "\x1b]0;x\a\r\u009b\u202e\x7f"
	address := handling(t, func(ctx context.Context, op *nnrp.Operation) error {
		for _, piece := range []string{attack, "\xc2", "\x9b\xe4\xb8", "\x96\t\xff\xe4"} {
			assert.NoError(t, op.Partial(ctx, []byte(piece)))
		}
		return &nnrp.DropError{Reason: gen.DropBackpressure, Diagnostic: attack}
	})
	terminal := app{stdoutIsTerminal: true}
	got := runApp(t.Context(), terminal, "", "call", address, "hi")
	assert.Equal(t, `\x1b]0;x\a\r\u009b\u202e\x7f\u009b世`+"\t"+`\xff\xe4`+"\n", got.stdout)
	for _, flags := range [][]string{{}, {"--trace"}, {"--json", "--trace"}} {
		got := runApp(t.Context(), terminal, "", append([]string{"call", address, "hi"}, flags...)...)
		got.failsWith(t, exitFailed, "backpressure")
		assert.False(t, strings.ContainsAny(got.stdout+got.stderr, "\x1b\a\r\u009b\u202e\x7f"), "%q", got)
	}
	assert.Equal(t, attack, jsonLines[struct{ Text string }](t, piped(t, "", "call", address, "hi", "--json").stdout)[0].Text)
}

func TestExitCodesOfACall(t *testing.T) {
	stuck := handling(t, func(ctx context.Context, _ *nnrp.Operation) error { <-ctx.Done(); return nil })
	piped(t, "", "call", stuck, "hi", "--timeout", "50ms").failsWith(t, exitTimeout, "gave up after 50ms")
	piped(t, "", "bench", stuck, "--timeout", "50ms").failsWith(t, exitTimeout, "gave up after 50ms")
	piped(t, "", "call", rustpeer.IPC.ListenLocator(t), "hi").failsWith(t, exitUnreachable, "no route")
	piped(t, "", "serve", "--listen", stuck).failsWith(t, exitFailed, "listening on "+stuck)
}

func TestProbe(t *testing.T) {
	addresses := servingAll(t, 2, "--listen", anyPort, "--listen", rustpeer.IPC.ListenLocator(t))
	args := []string{"probe", addresses[0], "--route", addresses[1], "--policy", "prefer_tcp"}
	assert.Regexp(t, `(?s)ipc +unix://\S+ +no +[0-9.]+ ms +outranked: .*tcp +tcp://\S+ +no +[0-9.]+ ms +chosen: .*websocket .*route unresolved`, succeeds(t, "", args...))

	report := jsonLines[struct{ Routes []routeView }](t, succeeds(t, "", append(args, "--json")...))[0]
	chosen := slices.DeleteFunc(report.Routes, func(r routeView) bool { return !r.Chosen })
	require.Len(t, chosen, 1)
	assert.Equal(t, gen.TransportTCP, chosen[0].Transport)
	assert.Positive(t, chosen[0].RTT)

	got := piped(t, "", "probe", rustpeer.IPC.ListenLocator(t))
	got.failsWith(t, exitUnreachable, "no route")
	assert.Contains(t, got.stdout, "probe failed: ")
}

func benchOf(t *testing.T, args ...string) benchReport {
	t.Helper()
	report := jsonLines[benchReport](t, succeeds(t, "", append([]string{"bench", "--json", "--duration", "20ms"}, args...)...))[0]
	require.Positive(t, report.Ops)
	assert.InEpsilon(t, float64(report.Ops)/report.Seconds, report.OpsPerSecond, 1e-9)
	assert.True(t, 0 < report.P50 && report.P50 <= report.P99)
	return report
}

func TestBench(t *testing.T) {
	plain := serving(t, "--listen", anyPort)
	report := benchOf(t, plain, "--in-flight", "64", "--size", "0")
	assert.Equal(t, []any{64, true, report.Ops}, []any{report.InFlight, report.Checked, report.Frames})
	assert.Regexp(t, `(?s)each result checked.*ops/s.*p50 .*p99 `, succeeds(t, "", "bench", plain, "--duration", "1ms"))

	report = benchOf(t, serving(t, "--listen", anyPort, "--partials", "10"))
	assert.Equal(t, 11*report.Ops, report.Frames)

	assert.False(t, benchOf(t, handling(t, func(context.Context, *nnrp.Operation) error { return nil })).Checked)

	var served atomic.Int64
	forgetful := handling(t, func(ctx context.Context, op *nnrp.Operation) error {
		if served.Add(1) > 1 {
			return nil
		}
		return op.Reply(ctx, op.Body())
	})
	piped(t, "", "bench", forgetful).failsWith(t, exitFailed, "differ")
}

func TestAgainstTheRustServer(t *testing.T) {
	for _, carrier := range rustpeer.Carriers {
		server := rustpeer.StartServer(t, carrier)
		for _, runtime := range runtimeFlags(t) {
			t.Run(fmt.Sprint(carrier, len(runtime) > 0), func(t *testing.T) {
				target := append([]string{server.Locator}, runtime...)
				if server.Cert != nil {
					target = append(target, "--ca", server.Cert.CertFile)
				}
				call := append([]string{"call"}, target...)
				assert.Equal(t, "tobewords to be", succeeds(t, "words to be", call...))
				piped(t, "drop 4", call...).failsWith(t, exitFailed, "dropped")
				assert.Contains(t, succeeds(t, "", append([]string{"probe"}, target...)...), "chosen: the only route")
				assert.Equal(t, 4, benchOf(t, append(target, "--in-flight", "64")...).InFlight)
			})
		}
	}
}

func TestEveryEventOfTheRustServerIsShown(t *testing.T) {
	got := piped(t, "events", "call", rustpeer.StartServer(t, rustpeer.TCP).Locator, "--json", "--trace")
	require.Zero(t, got.code, got.stderr)
	assert.Contains(t, got.stdout, `"event":"progress"`)
	assert.Contains(t, got.stderr, `"type":"OBJECT_DELTA"`)
}

func TestTooLongAnInputIsRefused(t *testing.T) {
	path := fileOf(t, nil)
	require.NoError(t, os.Truncate(path, gen.MaxPacketSize+1))
	piped(t, "", "call", rustpeer.IPC.ListenLocator(t), "--file", path).failsWith(t, exitFailed, "longer than a packet")
}
