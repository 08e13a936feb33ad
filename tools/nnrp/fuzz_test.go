package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

type fuzzLine struct {
	fuzz.Result
	Summary *fuzzSummary
}

func TestFuzzOnEveryCarrier(t *testing.T) {
	t.Parallel()
	cert := rustpeer.NewCert(t)
	listen := []string{"--cert", cert.CertFile, "--key", cert.KeyFile}
	for _, address := range []string{anyPort, "nnrps://127.0.0.1:0", "quic://127.0.0.1:0", "ws://127.0.0.1:0/n", "wss://127.0.0.1:0/n", rustpeer.IPC.ListenLocator(t)} {
		listen = append(listen, "--listen", address)
	}
	for i, address := range servingAll(t, 6, listen...) {
		args := []string{"fuzz", address, "--json", "--wait", "20s", "--only", "Header.type_known,magic_constant,one_write,too_long,SESSION_CLOSE.cut_short,FRAME_SUBMIT.reserved_36,cancel.flags_known"}
		if scheme, _, _ := strings.Cut(address, ":"); scheme == "nnrps" || scheme == "quic" || scheme == "wss" {
			args = append(args, "--ca", cert.CertFile)
		}
		if i == 1 {
			args = append(args, "--policy", "force_tcp")
		}
		lines := jsonLines[fuzzLine](t, succeeds(t, "", args...))
		summary := lines[len(lines)-1].Summary
		assert.Equal(t, len(lines)-1, summary.Passed, address)
		assert.Greater(t, summary.Passed, 30)
	}
}

// laxServer is an echo server behind a proxy that clears a submit's reserved byte, so that it seems not to check it.
func laxServer(t *testing.T) string {
	server := nnrp.NewServer(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }), nnrp.WithLogger(slog.New(slog.DiscardHandler)))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	go server.Serve(laxListener{listener}) //nolint:errcheck // it ends with the test
	return listener.Addr().String()
}

type laxListener struct{ net.Listener }

func (l laxListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		packets, reserved := nnrp.NewPacketReader(conn), rawpacket.Field(gen.MessageFrameSubmit.Info().Metadata, "reserved_15")
		for p, err := packets.Read(); err == nil; p, err = packets.Read() {
			if p.Header.Type == gen.MessageFrameSubmit {
				rawpacket.Put(p.Meta, reserved, 0)
			}
			_, _ = p.WriteTo(writer)
		}
	}()
	return laxConn{conn, reader}, nil
}

type laxConn struct {
	net.Conn
	reader *io.PipeReader
}

func (c laxConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
func (c laxConn) Close() error               { return errors.Join(c.reader.Close(), c.Conn.Close()) }

func TestFuzzReportsAndReplays(t *testing.T) {
	t.Parallel()
	address := laxServer(t)
	table := piped(t, "", "fuzz", address, "--only", "reserved_15", "--only", "FRAME_SUBMIT.operation_set")
	table.failsWith(t, exitFailed, "nnrp: 1 finding\n")
	assert.Regexp(t, `(?s)FRAME_SUBMIT.reserved_15, after the open, with reserved_15=1\n.* reserved_15=1.*comes from the specification: protocol/v1/data-plane.*FRAME_SUBMIT +reserved_15 +accepted +answered with RESULT_PUSH.*9 cases in .*: 2 passed, 6 unknown, 1 finding\n`, table.stdout)

	report := piped(t, "", "fuzz", address, "--only", "reserved_15,next_operation", "--json")
	assert.Equal(t, exitFailed, report.code)
	for _, saved := range []string{report.stdout, "\ufeff" + strings.ReplaceAll(report.stdout, "\n", "\r\n")} {
		again := piped(t, saved, "fuzz", address, "--replay", "-", "--json")
		assert.Equal(t, exitFailed, again.code)
		assert.Equal(t, jsonLines[fuzzLine](t, report.stdout)[0], jsonLines[fuzzLine](t, again.stdout)[0])
	}
	assert.Contains(t, succeeds(t, report.stdout, "fuzz", serving(t, "--listen", anyPort), "--replay", "-"), "1 passed, 0 unknown, 0 findings")
}

// testdata/fuzz1.jsonl is a report of the first release, with two findings.
func TestFuzzReplaysAReleasedReport(t *testing.T) {
	t.Parallel()
	const path = "testdata/fuzz1.jsonl"
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	before := jsonLines[map[string]any](t, string(stored))
	now := jsonLines[map[string]any](t, succeeds(t, "", "fuzz", serving(t, "--listen", anyPort), "--replay", path, "--json"))
	require.Len(t, now, 3)
	for i, line := range now[:2] {
		assert.Equal(t, "pass", line["verdict"])
		assert.NotEmpty(t, line["detail"])
		for _, key := range []string{"message", "rule", "want", "after", "packets"} {
			assert.Equal(t, before[i][key], line[key], key)
		}
	}
	for key := range before[3]["summary"].(map[string]any) {
		assert.Contains(t, now[2]["summary"], key)
	}
}

func TestFuzzGivesTheToken(t *testing.T) {
	t.Parallel()
	token := fileOf(t, []byte("open-sesame\n"))
	address := serving(t, "--listen", anyPort, "--token-file", token)
	piped(t, "", "fuzz", address).failsWith(t, exitFailed, "no session could be opened: SESSION_OPEN failed: SESSION_OPEN_ACK auth_failed")
	report := succeeds(t, "", "fuzz", address, "--token-file", token, "--only", "SESSION_OPEN", "--json")
	assert.NotContains(t, report, hex.EncodeToString([]byte("open-sesame")))
	assert.Contains(t, report, `"unknown":0`)
}

func TestFuzzRefusesWhatItCannotDo(t *testing.T) {
	address := handling(t, func(context.Context, *nnrp.Operation) error { return nil })
	piped(t, "", "fuzz", address, "--only", "CANCEL,CANCLE").failsWith(t, exitUsage, `no case is named "CANCLE"`)
	piped(t, "", "fuzz", address, "--native", "lib").failsWith(t, exitUsage, "does not send a bad packet")
	piped(t, "", "fuzz", address, "--jobs", "0").failsWith(t, exitUsage, "--jobs")
	piped(t, "", "fuzz", address, "--wait", "0s").failsWith(t, exitUsage, "--wait")
	piped(t, "", "fuzz", "unix://"+filepath.Join(t.TempDir(), "none")).failsWith(t, exitUnreachable, "no route")
	for text, message := range map[string]string{
		`{"summary": {}}`:                     "holds no finding",
		`{"after": "open", "want": "refuse"}`: `case 1: it has no "packets"`,
		`{"after": "open", "want": "accept", "splits": [-1], "packets": ["` + strings.Repeat("00", 40) + `"]}`: `"splits" must rise`,
		`{"after": "lunch"}`: `"after" is "lunch"`,
		`{"after": "open", "want": "refuse", "packets": ["4e4e"]}`: "shorter than a header",
	} {
		piped(t, text, "fuzz", address, "--replay", "-").failsWith(t, exitUsage, message)
	}
}

func TestCorpus(t *testing.T) {
	dir := t.TempDir()
	theirs := filepath.Join(dir, "packets", "found-by-libfuzzer")
	succeeds(t, "", "corpus", "--out", dir, "--count", "0")
	require.NoError(t, os.WriteFile(theirs, nil, 0o600))
	assert.Contains(t, succeeds(t, "", "corpus", "--out", dir, "--count", "1"), "invalid cases")
	assert.FileExists(t, theirs)

	index, err := os.ReadFile(filepath.Join(dir, corpusIndex))
	require.NoError(t, err)
	covered := map[string]bool{}
	for _, c := range jsonLines[struct {
		File, Kind, Name, Rule, Hex string
		Valid                       bool
	}](t, string(index)) {
		data, err := os.ReadFile(filepath.Join(dir, c.File))
		require.NoError(t, err)
		require.Equal(t, c.Hex, hex.EncodeToString(data))
		if c.Kind == "struct" {
			err = gen.LayoutOf(c.Name).New().UnmarshalBinary(data)
		} else if p, readErr := nnrp.NewPacketReader(bytes.NewReader(data)).Read(); readErr != nil {
			err = readErr
		} else {
			err = p.Validate()
		}
		require.Equal(t, c.Valid, err == nil, c.File)
		require.Equal(t, c.Valid, c.Rule == "", c.File)
		covered[c.Name+"."+c.Rule] = true
	}
	for _, seed := range gentest.PacketSeeds() {
		assert.True(t, covered[seed.Header.Type.String()+"."+seed.Rule], "%v %s", seed.Header.Type, seed.Rule)
	}
	assert.True(t, covered["Header.magic_constant"] && covered["DEGRADE_PROFILE.capability_list"] && covered["TicketHeader.session_set"])
	piped(t, "", "corpus", "--out", fileOf(t, nil)).failsWith(t, exitUsage, "file")
}
