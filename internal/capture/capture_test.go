package capture

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The files in testdata were made by the tools that they are named after: stream.* from stream.bin,
// and call.* and websocket.pcap from a capture of `nnrp call`.

// found is a Sink that keeps everything.
type found struct {
	places      []Place
	packets     []rawpacket.Packet
	lost, notes []string
	err         error
}

func (f *found) Lost(_ Place, err error) { f.lost = append(f.lost, err.Error()) }
func (f *found) Note(text string)        { f.notes = append(f.notes, text) }

func (f *found) Packet(place Place, p rawpacket.Packet) error {
	f.places, f.packets = append(f.places, place), append(f.packets, slices.Clone(p))
	return nil
}

func (f *found) types() (types []string) {
	for _, p := range f.packets {
		types = append(types, p.Type().String())
	}
	return types
}

func (f *found) requireClean(t *testing.T, about ...any) *found {
	t.Helper()
	require.NoError(t, f.err, about...)
	require.Empty(t, slices.Concat(f.lost, f.notes), about...)
	return f
}

func read(data []byte) *found {
	f := &found{}
	f.err = Read(bytes.NewReader(data), f)
	return f
}

func readText(text string) *found {
	f := &found{}
	f.err = ReadHex(strings.NewReader(text), f)
	return f
}

func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func samples(t testing.TB, pattern string) map[string]string {
	paths, err := filepath.Glob(filepath.Join("testdata", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	all := map[string]string{}
	for _, path := range paths {
		all[filepath.Base(path)] = string(sample(t, filepath.Base(path)))
	}
	return all
}

var call = []string{
	"CLIENT_HELLO", "SERVER_HELLO_ACK", "SESSION_OPEN", "SESSION_OPEN_ACK", "FRAME_SUBMIT", "PARTIAL_RESULT", "RESULT_PUSH", "SESSION_CLOSE", "SESSION_CLOSE_ACK",
}

func TestDumpsAsPeoplePasteThem(t *testing.T) {
	want := read(sample(t, "stream.bin")).requireClean(t).packets
	require.Len(t, want, 2)
	for name, dump := range samples(t, "stream.*.txt") {
		squeezed := ""
		for line := range strings.Lines(dump) {
			squeezed += strings.Join(strings.Fields(line), " ") + "\n"
		}
		for change, text := range map[string]string{
			"as written":  dump,
			"CRLF":        strings.ReplaceAll(dump, "\n", "\r\n"),
			"CR":          strings.ReplaceAll(dump, "\n", "\r"),
			"coloured":    strings.ReplaceAll("\x1b[1;32m"+dump, "00", "\x1b[1;37m00\x1b[0m"),
			"no last end": strings.TrimSpace(dump),
			"captions":    "$ xxd stream.bin\n\n```\n" + dump + "```\n$ ",
			"indented":    "    " + strings.ReplaceAll(dump, "\n", "\n    "),
			"first flush": strings.ReplaceAll(dump, "\n", "\n    "),
			"squeezed":    squeezed,
			"hard spaces": strings.ReplaceAll(dump, " ", "\u00a0"),
			"raised dots": strings.ReplaceAll(dump, ".", "·"),
		} {
			assert.Equal(t, want, readText(text).requireClean(t, name, change).packets, "%s, %s", name, change)
		}
		assert.Equal(t, slices.Concat(want, want), readText(dump+dump).requireClean(t, name).packets, name)
	}
}

func TestDamagedDumpsNameTheLine(t *testing.T) {
	dump := string(sample(t, "stream.xxd.txt"))
	lines := slices.Collect(strings.Lines(dump))
	squeezed, _, _ := strings.Cut(string(sample(t, "stream.hexdump.txt")), "*")
	for text, message := range map[string]string{
		strings.Join(slices.Delete(slices.Clone(lines), 3, 4), ""): "line 4: the offset 00000040 does not follow from the 48 bytes",
		strings.Replace(dump, "c600 0000", "c600 0O00", 1):         `line 2: "0O00" is neither hex`,
		squeezed + "*\n":                  "the dump ends with *",
		squeezed + "*\nfffffff0  00 00\n": "does not follow",
	} {
		assert.ErrorContains(t, readText(text).err, message)
	}
	words := readText("0000000 4e4e 5052 0001 2805 0000 0000 0000 0000\n0000010 0000 0000 0000 0000 0000 0000 0000 0000\n0000020 0000 0000 0000 0000 0000\n0000029\n")
	require.NoError(t, words.err)
	assert.Contains(t, fmt.Sprint(words.lost), "bytes are swapped")
}

func TestRealCaptures(t *testing.T) {
	want := read(sample(t, "call.pcap")).requireClean(t)
	require.Equal(t, call, want.types())
	assert.Equal(t, want, read(sample(t, "call.pcapng")))
	for name, dump := range samples(t, "call.*.txt") {
		got := readText(dump).requireClean(t, name)
		assert.Equal(t, want.packets, got.packets, name)
		for i := 1; i < len(call); i++ {
			assert.Equal(t, want.places[i].Sender, got.places[i].Sender, name)
		}
	}
	overWebSocket := read(sample(t, "websocket.pcap")).requireClean(t)
	assert.Equal(t, call, overWebSocket.types())
	assert.Contains(t, string(overWebSocket.packets[4].Body()), "hello")

	whole := sample(t, "call.pcap")
	cut := read(whole[:len(whole)-5])
	assert.ErrorContains(t, cut.err, "frame 16: the capture file is cut short")
	assert.Equal(t, want.packets, cut.packets)
}

func FuzzCapture(f *testing.F) {
	for _, data := range samples(f, "*.pcap*") {
		f.Add([]byte(data))
	}
	f.Add(sample(f, "stream.bin"))
	f.Add(pcapOf(f, layers.LinkTypeRaw, slices.Concat(fragmentsOf(f, 4), fragmentsOf(f, 6))...))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, pieces := read(data), &found{}
		pieces.err = Read(iotest.OneByteReader(bytes.NewReader(data)), pieces)
		require.Equal(t, whole.packets, pieces.packets)
		for _, p := range whole.packets {
			require.GreaterOrEqual(t, len(p), gen.HeaderSize)
		}
	})
}

func FuzzDump(f *testing.F) {
	for _, text := range samples(f, "*.txt") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readText(text)
		// Any body comes back from its own dump, whatever its text column looks like.
		p := rawpacket.New(gen.Header{Type: gen.MessageClose}, nil, []byte(text))
		require.Equal(t, []rawpacket.Packet{p}, readText(hex.Dump(p)).requireClean(t).packets)
	})
}
