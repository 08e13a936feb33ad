package main

import (
	"bytes"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/capture"
)

// steersTerminal tells whether a character can do more on a terminal than show itself.
func steersTerminal(r rune) bool {
	return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
}

// escape writes such characters, and bytes that are no UTF-8, as Go does in a string.
func escape(text []byte) []byte {
	safe := make([]byte, 0, len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if steersTerminal(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(string(text[:size]))
			safe = append(safe, quoted[1:len(quoted)-1]...)
		} else {
			safe = append(safe, text[:size]...)
		}
		text = text[size:]
	}
	return safe
}

// escaper escapes whole messages on their way to a writer.
type escaper struct{ io.Writer }

func (e escaper) Write(message []byte) (int, error) {
	_, err := e.Writer.Write(escape(message))
	return len(message), err
}

// jsonEscaper does that for lines of JSON, in JSON's own way.
type jsonEscaper struct{ io.Writer }

func (e jsonEscaper) Write(line []byte) (int, error) {
	safe := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if steersTerminal(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := e.Writer.Write(safe)
	return len(line), err
}

// newLog returns a log on standard error.
func (a *app) newLog(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if a.json {
		return slog.New(slog.NewJSONHandler(jsonEscaper{a.stderr}, options))
	}
	return slog.New(slog.NewTextHandler(escaper{a.stderr}, options))
}

// notef prints a message for the user.
func (a *app) notef(format string, values ...any) {
	fmt.Fprintf(escaper{a.stderr}, "nnrp: %s\n", fmt.Sprintf(format, values...))
}

// inFlagTerms points at flags where the SDK's errors point at its options.
var inFlagTerms = strings.NewReplacer("WithRoute", "--route", "see WithTLS", "give --cert and --key", "WithRootCertificate", "--ca",
	"WithPlaintextCredentials", "--plaintext-token").Replace

func (a *app) report(err error) {
	a.notef("%s", inFlagTerms(strings.TrimSpace(strings.TrimPrefix(err.Error(), "nnrp: "))))
}

// writeJSON writes one line, which is safe on a terminal.
func writeJSON(w io.Writer, value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = jsonEscaper{w}.Write(append(line, '\n'))
	return err
}

// hexBytes is bytes that JSON holds as hexadecimal text.
type hexBytes []byte

var _ encoding.TextMarshaler = hexBytes{}

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h hexBytes) String() string { return hex.EncodeToString(h) }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = capture.ParseHex(string(text))
	return err
}

// replyWriter writes a reply that comes in pieces: exactly to a file or a pipe, and escaped to a terminal.
type replyWriter struct {
	out      io.Writer
	terminal bool
	held     []byte // the start of a character whose rest is in the next piece
	midLine  bool
}

func (a *app) replyWriter() *replyWriter {
	return &replyWriter{out: a.stdout, terminal: a.stdoutIsTerminal}
}

func (w *replyWriter) write(piece []byte) error {
	if len(piece) == 0 {
		return nil
	}
	w.midLine = piece[len(piece)-1] != '\n'
	if w.terminal {
		piece = append(w.held, piece...)
		whole := len(piece)
		for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
			if !utf8.FullRune(piece[i:]) {
				whole = i
			}
		}
		piece, w.held = escape(piece[:whole]), bytes.Clone(piece[whole:])
	}
	_, err := w.out.Write(piece)
	return err
}

// endLine finishes a line that the reply left open.
func (w *replyWriter) endLine() error {
	if !w.midLine {
		return nil
	}
	_, err := w.out.Write(append(escape(w.held), '\n'))
	w.held, w.midLine = nil, false
	return err
}
