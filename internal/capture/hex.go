package capture

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// hexReader turns hex, as people paste it, into bytes. Digits pair up within a word, and across a
// line break. A word of one digit is a byte only after 0x, which is how Go and C print small ones.
type hexReader struct {
	text         *bufio.Reader
	line, column int
	err          error

	high     byte   // the first digit of an unfinished byte
	half     bool   // there is such a digit
	halfAt   [2]int // its line and column
	digits   int    // in this word
	prefixed bool   // this word began with 0x or \x
	gap      bool   // a separator has come since the last digit
	wrapped  bool   // so has a line break
}

const (
	hexDigits     = "0123456789abcdef"
	hexSeparators = `,:;-[]{}"'`
)

// ParseHex returns the bytes of plain hex, in any form that [Read] takes but a dump with offsets.
func ParseHex(text string) ([]byte, error) { return io.ReadAll(newHexReader(strings.NewReader(text))) }

func newHexReader(text io.Reader) *hexReader { return &hexReader{text: bufio.NewReader(text), line: 1} }

// Read waits for more text only while it has no bytes to give.
func (h *hexReader) Read(p []byte) (int, error) {
	out := p[:0:len(p)]
	for h.err == nil && len(out) < len(p) {
		if len(out) > 0 && h.text.Buffered() == 0 {
			break // more text may be long in coming
		}
		out, h.err = h.step(out)
	}
	if len(out) > 0 {
		return len(out), nil
	}
	return 0, h.err
}

// step takes one character, and appends at most one byte.
func (h *hexReader) step(out []byte) ([]byte, error) {
	r, _, err := h.text.ReadRune()
	if err != nil {
		out = h.endWord(out)
		if h.half && errors.Is(err, io.EOF) {
			err = h.loneDigit()
		}
		return out, err
	}
	h.column++
	switch value := strings.IndexRune(hexDigits, unicode.ToLower(r)); {
	case (r == '0' || r == '\\') && h.skip("xX"):
		h.column++
		out = h.endWord(out)
		if h.half {
			return out, h.loneDigit()
		}
		h.prefixed = true
		return out, nil
	case value >= 0:
		return h.digit(out, byte(value))
	case r == '\n' || r == '\r':
		if r == '\r' {
			h.skip("\n")
		}
		h.line, h.column, h.wrapped = h.line+1, 0, true
		return h.endWord(out), nil
	case unicode.In(r, unicode.White_Space, unicode.Cf) || strings.ContainsRune(hexSeparators, r):
		h.gap = true
		return h.endWord(out), nil
	default:
		return out, fmt.Errorf("line %d, column %d: %q is %w", h.line, h.column, r, ErrNotHex)
	}
}

// skip takes the next character if it is one of these.
func (h *hexReader) skip(characters string) bool {
	next, _ := h.text.Peek(1) // an error comes again with the next read
	found := len(next) == 1 && strings.IndexByte(characters, next[0]) >= 0
	if found {
		_, _ = h.text.Discard(1)
	}
	return found
}

func (h *hexReader) digit(out []byte, value byte) ([]byte, error) {
	if h.half && h.gap && !h.wrapped {
		return out, h.loneDigit()
	}
	h.digits++
	h.gap, h.wrapped = false, false
	h.half = !h.half
	if h.half {
		h.high, h.halfAt = value, [2]int{h.line, h.column}
		return out, nil
	}
	return append(out, h.high<<4|value), nil
}

func (h *hexReader) endWord(out []byte) []byte {
	if h.prefixed && h.digits == 1 {
		out, h.half = append(out, h.high), false
	}
	h.prefixed, h.digits = false, 0
	return out
}

// ErrNotHex reports a character that has no place in hex text.
var ErrNotHex = errors.New("no hex digit")

func (h *hexReader) loneDigit() error {
	return fmt.Errorf("line %d, column %d: the hex digit %x has no partner, and a byte takes two", h.halfAt[0], h.halfAt[1], h.high)
}
