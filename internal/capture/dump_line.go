package capture

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// maxDumpLine bounds a line of a dump, and the captions above its first.
const maxDumpLine = 64 << 10

// dumpLine is a line that starts with an offset, as xxd, hexdump -C, od, tcpdump -X and Wireshark write them.
type dumpLine struct {
	indent int
	offset string
	colon  bool
	words  []string // the hex, and then the text column
}

var offsetPattern = regexp.MustCompile(`^(?:0x)?([[:xdigit:]]{4,16})(:?)$`)

func isBlank(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Cf) }

// colourPattern matches the colours that xxd gives a terminal.
var colourPattern = regexp.MustCompile("\x1b\\[[0-9;]*m")

// scanLines gives each line without its colours.
func scanLines(text io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxDumpLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, line, err := bufio.ScanLines(data, atEOF)
		if cr := bytes.IndexByte(line, '\r'); cr >= 0 {
			n, line = cr+1, line[:cr]
		}
		if bytes.IndexByte(line, '\x1b') >= 0 {
			line = append([]byte{}, colourPattern.ReplaceAll(line, nil)...)
		}
		return n, line, err
	})
	return lines
}

// parseDumpLine returns false for any other line, such as a caption.
func parseDumpLine(text string) (line dumpLine, ok bool) {
	words := strings.FieldsFunc(text, isBlank)
	if len(words) == 0 {
		return line, false
	}
	parts := offsetPattern.FindStringSubmatch(words[0])
	if parts == nil {
		return line, false
	}
	line = dumpLine{indent: strings.Index(text, words[0]), offset: parts[1], colon: parts[2] != "", words: words[1:]}
	return line, len(line.words) == 0 || !isText(line.words[0])
}

func isText(word string) bool {
	_, err := hex.DecodeString(word)
	return err != nil
}

// sniffDump tells a dump from plain hex by the first line that is either, and returns all of the text.
func sniffDump(text io.Reader) (bool, io.Reader) {
	var seen bytes.Buffer
	all := io.MultiReader(&seen, text)
	for lines := scanLines(io.TeeReader(io.LimitReader(text, maxDumpLine), &seen)); lines.Scan(); {
		data, err := ParseHex(lines.Text())
		line, ok := parseDumpLine(lines.Text())
		mayBeDump := ok && len(line.words) > 0 && !wire.HasMagic(data)
		if mayBeDump && line.offsetStandsOut() {
			return true, all
		}
		if len(data) > 0 && err == nil || wire.HasMagic(data) {
			break
		}
	}
	return false, all
}

// data returns the line's bytes. A text column can look like hex, so it is known by its length: it has a
// character for each byte, though a space may have been trimmed or squeezed.
func (l dumpLine) data(hasText bool) ([]byte, error) {
	var data []byte
	left, shown := utf8.RuneCountInString(strings.Join(l.words, "")), 0
	for _, word := range l.words {
		if hasText && len(data) > 0 && left <= shown+1 {
			break
		}
		more, err := hex.DecodeString(word)
		if err != nil {
			if isTypo := len(word) == len(l.words[0]) && left > len(data)+len("||"); isTypo {
				return nil, fmt.Errorf("%q is neither hex nor the text of the line's bytes", word)
			}
			break
		}
		data = append(data, more...)
		left, shown = left-len(word), shown+len(more)-bytes.Count(more, []byte(" "))
	}
	return data, nil
}

// offsetStandsOut tells whether the first word of a line that has others is plainly an offset, and not bytes.
func (l dumpLine) offsetStandsOut() bool {
	return l.colon || len(l.offset) > len(l.words[0]) || strings.Trim(l.offset, "0") == ""
}
