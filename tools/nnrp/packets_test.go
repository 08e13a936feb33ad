package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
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

// Format 1 is what the first release's decode --json wrote.
func TestEncodeReadsFormat1(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.bin")
	require.NoError(t, err)
	assert.Equal(t, string(stored), succeeds(t, "", "encode", "testdata/format1.jsonl"))

	lines, err := os.ReadFile("testdata/format1.jsonl")
	require.NoError(t, err)
	now := jsonLines[map[string]json.RawMessage](t, succeeds(t, string(stored), "decode", "--json"))
	for i, then := range jsonLines[map[string]json.RawMessage](t, string(lines)) {
		delete(now[i], "contents")
		assert.Equal(t, then, now[i])
	}
}

func TestBadPacketsAreShownAndWrittenAgain(t *testing.T) {
	var bad []gentest.Sample
	for _, seed := range gentest.PacketSeeds() {
		bad = append(bad, gentest.Sample{Data: seed.Data, Rule: seed.Rule})
	}
	for _, seed := range gentest.Seeds(rawpacket.HeaderLayout) {
		if seed.Rule != "size" {
			bad = append(bad, gentest.Sample{Data: rawpacket.Packet(seed.Data).With(nil, nil), Rule: seed.Rule})
		}
	}
	for _, seed := range bad {
		if seed.Rule == "" {
			continue
		}
		stream := slices.Concat(partialBytes, seed.Data, partialBytes)
		text, err := decoded(stream, true)
		require.ErrorContains(t, err, "packet 2 at offset 82: ")
		require.ErrorContains(t, err, "(rule "+seed.Rule+")")
		require.Equal(t, []struct{ Rule string }{{}, {seed.Rule}, {}}, jsonLines[struct{ Rule string }](t, string(text)))
		requireRoundTrip(t, stream, text)
		_, err = encoded(text, encodeFlags{})
		require.ErrorContains(t, err, "(rule "+seed.Rule+"); --invalid writes it")
	}
}

func TestEncodeInvalid(t *testing.T) {
	for text, want := range map[string]string{
		`{"type": "CANCEL", "metadata": {"operation_id": 7, "reserved_24": 1}}`: `(?s)operation_id +7\n.*reserved_24 +1\n  BAD: .*rule reserved_24`,
		`{"type": "ERROR", "metadata": {"is_fatal": 2}}`:                        `(?s)is_fatal +2\n.*rule is_fatal_boolean`,
		`{"type": "PING", "constants": {"version_major": 2}}`:                   `(?s)version_major +2\n.*rule version_major_constant`,
		`{"type": "CANCEL", "metadata_hex": "01"}`:                              `(?s)metadata_hex 01\n.*rule size`,
		`{"type": "CLOSE", "body_len": 9, "body_text": "bye"}`:                  `(?s)body_len +9\n.*ends after 43 of its 49 bytes`,
		`{"type": "CLOSE", "body_len": 4000000000}`:                             `the limit is 67108864`,
		`{"type": 255}`: `rule type_known`,
	} {
		piped(t, text, "encode").failsWith(t, exitFailed, "--invalid")
		got := piped(t, succeeds(t, text, "encode", "--invalid"), "decode")
		assert.Equal(t, exitFailed, got.code)
		assert.Regexp(t, want, got.stdout)
	}
}

func TestDecodeLooksInsideBodies(t *testing.T) {
	contents := func(r nnrp.Request, args ...string) string {
		r.Metadata.OperationID = 1
		p, err := nnrp.NewPacket(gen.Header{Type: gen.MessageFrameSubmit}, r.Metadata, r.Body)
		require.NoError(t, err)
		return succeeds(t, string(rawpacket.New(p.Header, p.Meta, p.Body)), append(args, "decode")...)
	}
	words := nnrp.TokenRequest("to be", "\x1b[2J")
	assert.Regexp(t, `(?s)payloads\[0\].*payload_kind +token_chunk.*text +"to be".*payloads\[1\].*"\\x1b\[2J"`, contents(words))
	assert.Contains(t, contents(words, "--json"), `"length":5,"text":"to be"}`)
	assert.NotContains(t, contents(nnrp.RawRequest([]byte("bare"))), "contents")

	tensor, err := nnrp.DenseRequest(make([]float32, 24), []int{2, 2, 2, 3}, gen.LayoutNHWC)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)tile_ids +\[0 1\].*sections\[0\].*dtype_id +fp32.*element_count_per_tile +12`, contents(tensor))

	words.Body[gen.BodyRegionPreludeSize+rawpacket.Field(gen.LayoutOf("TypedPayloadDescriptor"), "offset").Offset]++
	assert.Regexp(t, `error +invalid body: payload 0`, contents(words))
}

// A revision may add kinds of field that today's messages lack.
func TestFloatsAndByteStringsKeepTheirBits(t *testing.T) {
	type revised struct {
		Scale, Odd float32
		Key        [12]byte
		gen.Codec
	}
	layout := &gen.Layout{New: func() gen.Codec { return new(revised) }, Fields: []gen.LayoutField{
		{Name: "scale", Width: 4, Float: true}, {Name: "odd", Offset: 4, Width: 4, Float: true}, {Name: "key", Offset: 8, Width: 12, Bytes: true},
	}}
	data := []byte("\x00\x00\xc0\x3f\x01\x00\xa0\x7ftwelve bytes")
	text, err := json.Marshal(fieldsOf(data, layout))
	require.NoError(t, err)
	assert.JSONEq(t, `{"scale": 1.5, "odd": "0x7fa00001", "key": "7477656c7665206279746573"}`, string(text))
	o, err := parseObject(text)
	require.NoError(t, err)
	again := make([]byte, len(data))
	require.NoError(t, o.readFields(layout, again))
	assert.Equal(t, data, again)
}

func TestDecodeTakesCapturesAndDumps(t *testing.T) {
	const samples = "../../internal/capture/testdata/"
	lines := jsonLines[struct{ Time, From, To, Sender, Type string }](t, succeeds(t, "", "decode", "--json", samples+"call.pcapng"))
	require.Len(t, lines, 9)
	assert.Equal(t, struct{ Time, From, To, Sender, Type string }{"2027-01-02T16:04:19.739875Z", "127.0.0.1:33072", "127.0.0.1:46803", "client", "FRAME_SUBMIT"}, lines[4])
	assert.Contains(t, succeeds(t, "", "decode", samples+"call.pcap"), "127.0.0.1:46803 > 127.0.0.1:33072, from the server: RESULT_PUSH\n")
	assert.Equal(t,
		succeeds(t, succeeds(t, "", "decode", "--json", samples+"call.pcap"), "encode"),
		succeeds(t, succeeds(t, "", "decode", "--json", "--hex", samples+"call.wireshark-follow.txt"), "encode"))
}

func TestDecodeNamesTheCause(t *testing.T) {
	piped(t, "\x16\x03\x01\x02\x00\x01", "decode").failsWith(t, exitFailed, "TLS hides the packets")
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

// decoded and encoded run without a command line, which is quicker.
func decoded(input []byte, asJSON bool) ([]byte, error) {
	var out bytes.Buffer
	err := (&app{stdout: &out, stderr: io.Discard, json: asJSON}).decode(bytes.NewReader(input), false)
	return out.Bytes(), err
}

func encoded(text []byte, form encodeFlags) ([]byte, error) {
	var out bytes.Buffer
	err := (&app{stdout: &out, stderr: io.Discard}).encode(bytes.NewReader(text), form)
	return out.Bytes(), err
}

func requireRoundTrip(t *testing.T, packets, text []byte) {
	again, err := encoded(text, encodeFlags{invalid: true})
	require.NoError(t, err)
	require.Equal(t, string(packets), string(again))
}

func FuzzDecode(f *testing.F) {
	for _, seed := range gentest.PacketSeeds() {
		f.Add(seed.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		shown, _ := decoded(data, false)
		require.Equal(t, string(shown), string(escape(shown)))
		if !bytes.HasPrefix(data, []byte(gen.Magic)) {
			return
		}
		text, err := decoded(data, true)
		if err != nil { // whatever was shown is still shown whole
			again, _ := encoded(text, encodeFlags{invalid: true})
			data = data[:min(len(again), len(data))]
		}
		requireRoundTrip(t, data, text)
	})
}

func FuzzEncode(f *testing.F) {
	f.Add([]byte(partialJSON))
	for _, seed := range gentest.PacketSeeds() {
		text, _ := decoded(seed.Data, true)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		packets, _ := encoded(input, encodeFlags{})
		text, err := decoded(packets, true)
		require.NoError(t, err, "whatever encode wrote is valid")
		requireRoundTrip(t, packets, text)
	})
}
