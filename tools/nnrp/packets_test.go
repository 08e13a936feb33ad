package main

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

const (
	partialJSON = `{"type": "PARTIAL_RESULT", "session_id": 1, "frame_id": 2, "trace_id": 18446744073709551615,
		"metadata": {"operation_id": 9007199254740993}, "body_text": "hi"}`
	partialHex = "4e4e525001003828000000002800000002000000010000000200000000000000ffffffffffffffff" +
		"01000000000020000000000000000000000000000000000000000000000000000200000000000000" + "6869"
)

var partialBytes, _ = hex.DecodeString(partialHex)

func TestEncodeFillsInLengths(t *testing.T) {
	assert.Equal(t, string(partialBytes), succeeds(t, partialJSON, "encode"))
	assert.Equal(t, partialHex+"\n", succeeds(t, partialJSON, "encode", "--hex"))
	assert.JSONEq(t, `{"type": "PARTIAL_RESULT", "hex": "`+partialHex+`"}`, succeeds(t, partialJSON, "encode", "--json"))
	assert.Equal(t, partialHex+"\n", runApp(t.Context(), app{stdoutIsTerminal: true}, partialJSON, "encode").stdout)
}

func TestDecodeNamesEveryField(t *testing.T) {
	text := succeeds(t, "", "decode", fileOf(t, bytes.Repeat(partialBytes, 2)))
	assert.Contains(t, text, "packet 2 at offset 82: PARTIAL_RESULT\n")
	assert.Regexp(t, `(?s)trace_id +18446744073709551615\n.*operation_id +9007199254740993\n.*delta_sequence +0\n.*body "hi"`, text)
	assert.Contains(t, succeeds(t, partialHex, "decode", "--hex", "--json"), `"metadata":{"operation_id":9007199254740993,`)
}

func TestDecodeThenEncodeGivesTheSameBytes(t *testing.T) {
	var stream []byte
	parameters := gopter.DefaultGenParameters().CloneWithSeed(1)
	for _, messageType := range gen.MessageTypes() {
		if messageType.Info().Capabilities { // a drawn body is no list of tokens
			continue
		}
		for range 20 {
			packet, _ := gentest.Packets(messageType)(parameters).Retrieve()
			stream = append(stream, packet.(gentest.Packet).Data...)
		}
	}
	stream = append(stream, succeeds(t, `{"type": "SERVER_HELLO_ACK", "metadata_extra": "0102"}
		{"type": "CAPABILITY_NEGOTIATION", "metadata": {"capability_count": 1}, "body_text": "\u000f\u0000cache.reference"}`, "encode")...)
	assert.True(t, string(stream) == succeeds(t, succeeds(t, string(stream), "decode", "--json"), "encode"))
}

func TestDecodeNamesTheOffsetAndTheRule(t *testing.T) {
	for _, seed := range gentest.PacketSeeds(gen.MessagePartialResult, gen.MessageSessionOpen, gen.MessageDeadline) {
		if seed.Rule != "" {
			got := piped(t, string(partialBytes)+string(seed.Data), "decode", "--json")
			got.failsWith(t, exitFailed, "packet 2 at offset 82: ")
			assert.Contains(t, got.stderr, "(rule "+seed.Rule+")")
			assert.Equal(t, 1, strings.Count(got.stdout, "\n"), "the good packet is printed")
		}
	}
	piped(t, string(partialBytes)+string(partialBytes[:50]), "decode").failsWith(t, exitFailed, "offset 82: it is truncated: the input ends after 50")
	piped(t, partialHex, "decode").failsWith(t, exitFailed, "add --hex")
	piped(t, string(partialBytes), "decode", "--hex").failsWith(t, exitFailed, "leave out --hex")
	assert.Equal(t, outcome{stderr: "nnrp: the input holds no packet\n"}, piped(t, "", "decode"))
	piped(t, "", "decode", "missing").failsWith(t, exitUsage, "missing")
}

func TestHexAsPeoplePasteIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(partialHex + "\r\n")
	require.NoError(t, err)
	spaced := fmt.Sprintf("% x", partialBytes)
	want := succeeds(t, string(partialBytes), "decode", "--json")
	for _, text := range []string{
		strings.ToUpper(partialHex), "0x" + partialHex + "\n", spaced, fmt.Sprintf("% #X", partialBytes),
		strings.TrimPrefix(fmt.Sprintf("%#v", partialBytes), "[]byte"), strings.ReplaceAll(spaced, " ", ":"),
		`\x` + strings.ReplaceAll(spaced, " ", `\x`), strings.ReplaceAll(spaced, " ", "\u00a0"),
		partialHex[:75] + " \r\n\t" + partialHex[75:], "\ufeff" + partialHex, utf16,
	} {
		assert.Equal(t, want, succeeds(t, text, "decode", "--hex", "--json"), text)
	}
	for text, message := range map[string]string{
		"4e4e\r\n52 5g":   `line 2, column 5: 'g' is no hex digit`,
		"4e 4e 52 50 1 0": "line 1, column 13: the hex digit 1 has no partner",
		"0x4e4 0x4e":      "column 5: the hex digit 4 has no partner",
		partialHex + "f":  "the hex digit f has no partner",
	} {
		piped(t, text, "decode", "--hex").failsWith(t, exitFailed, message)
	}
}

func TestJSONAsPeopleWriteIt(t *testing.T) {
	loose := `{"type": 56, "flags": 0, "session_id": 1.0, "frame_id": "0x2", "trace_id": "0xFFFFFFFFFFFFFFFF", "view_id": null,
		"metadata": {"operation_id": "9007199254740993"}, "body": "68 69"}`
	for _, text := range []string{partialJSON + loose, "\ufeff[" + loose + ",\r\n" + strings.ToLower(partialJSON) + "]\r\n"} {
		assert.Equal(t, strings.Repeat(partialHex+"\n", 2), succeeds(t, text, "encode", "--hex"))
	}
	for text, message := range map[string]string{
		`{}`:                                   `no "type"`,
		`7`:                                    "want a JSON object",
		`{"type": "PING"} {"type": `:           "packet 2: bad JSON",
		`[{"type": "PING"}, {"type": "PNIG"}]`: `packet 2: type: "PNIG" is not a valid MessageType`,
		`{"type": 255}`:                        "rule type_known",
		`{"type": "PING", "sesion_id": 1}`:     `unknown key "sesion_id"`,
		`{"type": "PING", "type": "PONG"}`:     `"type" is given twice`,
		`{"type": "PING", "view_id": 65536}`:   "view_id: 65536 is no whole number that fits in a uint16",
		`{"type": "PING", "trace_id": 1.8e19}`: "trace_id: 1.8e19 is no whole number",
		`{"type": "PING", "trace_id": 9007199254740992.0}`:  "is no whole number",
		`{"type": "PING", "body_len": 3}`:                   "body_len is 3, but there are 0 bytes",
		`{"type": "PING", "metadata": {"a": 1}}`:            `unknown key "a"`,
		`{"type": "PING", "body": 12}`:                      "body: ",
		`{"type": "PARTIAL_RESULT", "body": "00"}`:          "(rule ",
		`{"type": "CLOSE", "body": "00", "body_text": "a"}`: "both",
	} {
		piped(t, text, "encode").failsWith(t, exitFailed, message)
	}
}

// through runs decode or encode without a command line, which is quicker.
func through(step func(*app, io.Reader, bool) error, input []byte, asJSON bool) ([]byte, error) {
	var out bytes.Buffer
	err := step(&app{stdout: &out, stderr: io.Discard, json: asJSON}, bytes.NewReader(input), false)
	return out.Bytes(), err
}

func requireRoundTrip(t *testing.T, packets, text []byte) {
	again, err := through((*app).encode, text, false)
	require.NoError(t, err)
	require.Equal(t, string(packets), string(again))
}

func FuzzDecode(f *testing.F) {
	for _, seed := range gentest.PacketSeeds() {
		f.Add(seed.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		shown, _ := through((*app).decode, data, false)
		require.Equal(t, string(shown), string(escape(shown)))
		if text, err := through((*app).decode, data, true); err == nil {
			requireRoundTrip(t, data, text)
		}
	})
}

func FuzzEncode(f *testing.F) {
	f.Add([]byte(partialJSON))
	for _, seed := range gentest.PacketSeeds() {
		if text, err := through((*app).decode, seed.Data, true); err == nil {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		packets, _ := through((*app).encode, input, false)
		text, err := through((*app).decode, packets, true)
		require.NoError(t, err, "whatever encode wrote is valid")
		requireRoundTrip(t, packets, text)
	})
}

func FuzzHex(f *testing.F) {
	for _, seed := range []string{partialHex, "0x1, 0X2f", `\x00\x1`, "4\r\ne", "4 e", "00x1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, err := io.ReadAll(newHexReader(strings.NewReader(text)))
		pieces, piecesErr := io.ReadAll(iotest.OneByteReader(newHexReader(iotest.OneByteReader(strings.NewReader(text)))))
		require.Equal(t, whole, pieces)
		require.Equal(t, err, piecesErr)
		if plain, plainErr := hex.DecodeString(text); plainErr == nil {
			require.NoError(t, err)
			require.Equal(t, string(plain), string(whole))
		}
		back, err := io.ReadAll(newHexReader(strings.NewReader(fmt.Sprintf("% #x", text))))
		require.NoError(t, err)
		require.Equal(t, text, string(back))
	})
}
