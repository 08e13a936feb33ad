package chat

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// Done is the data of the event that ends a stream of chunks.
const Done = "[DONE]"

// Progress is how far a stream has come, which decides whether it may end.
type Progress uint8

// A stream that is Begun needs a [Done] to end, and one that is Finished does not.
const (
	NotBegun Progress = iota
	Begun
	Finished
)

// Receiver takes a backend's answer: the events of a stream, or else one whole body.
type Receiver interface {
	// Alive takes a comment, as ": ping", or "" for blank lines. Backends send them to keep a connection open.
	Alive(comment string) error
	// Event takes each event but [Done].
	Event(Event) error
	// Progress is asked when a stream has ended.
	Progress() Progress
	// Whole takes a body that is no stream. It need not be JSON.
	Whole(body string) error
}

// Body is the body of a backend's successful response.
type Body struct {
	io.Reader
	// Labelled says that its Content-Type is that of a stream.
	Labelled bool
	// MaxBytes bounds a whole body, and MaxEventBytes each event of a stream.
	MaxBytes, MaxEventBytes int
}

// Read passes the body on, and reports whether it ended with [Done]. It goes by the first characters,
// since backends mislabel their answers and ignore "stream".
func Read(body Body, to Receiver) (done bool, err error) {
	buffered := bufio.NewReader(body)
	if err := skipBlanks(buffered, body.MaxBytes, to); err != nil {
		return false, err
	}
	events := &eventReader{to: to, maxBytes: body.MaxEventBytes}
	first, _ := buffered.Peek(1) // an empty body is a whole one
	isJSON := bytes.ContainsAny(first, "{[")
	if !isJSON && (body.Labelled || beginsEvent(buffered)) {
		return events.read(buffered)
	}
	limited := bufio.NewReader(io.LimitReader(buffered, int64(body.MaxBytes)+1))
	line, err := limited.ReadString('\n')
	if isJSON && isChunk(line) { // a stream with a chunk on each line
		ahead := io.LimitReader(limited, int64(limited.Buffered()))
		return events.read(io.MultiReader(strings.NewReader(line), ahead, buffered))
	}
	var whole strings.Builder
	whole.WriteString(line)
	if err == nil {
		_, err = limited.WriteTo(&whole)
	}
	broke := err != nil && !errors.Is(err, io.EOF)
	switch text := whole.String(); {
	case len(text) > body.MaxBytes:
		return false, tooLarge(body.MaxBytes)
	case isJSON && isUnfinishedJSON(text), !isJSON && broke:
		return false, ErrCut
	default:
		return false, to.Whole(text)
	}
}

// skipBlanks passes a byte order mark, and the blank lines with which some backends keep a connection alive.
func skipBlanks(r *bufio.Reader, limit int, to Receiver) error {
	const mark = "\ufeff"
	for skipped := 0; skipped <= limit; {
		first, err := r.Peek(1)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return ErrCut
		case first[0] == mark[0]:
			if ahead, _ := r.Peek(len(mark)); string(ahead) == mark {
				n, _ := r.Discard(len(mark))
				skipped += n
				continue
			}
		}
		ahead, _ := r.Peek(r.Buffered())
		rest := bytes.TrimLeft(ahead, " \t\r\n")
		blanks, _ := r.Discard(len(ahead) - len(rest))
		if len(rest) > 0 {
			return nil
		}
		if err := to.Alive(""); err != nil {
			return err
		}
		skipped += blanks
	}
	return tooLarge(limit)
}

func beginsEvent(r *bufio.Reader) bool {
	for _, start := range []string{":", "id:", "data:", "event:", "error:", "retry:"} { // the shortest first, so as not to wait
		if ahead, _ := r.Peek(len(start)); string(ahead) == start {
			return true
		}
	}
	return false
}

func isChunk(line string) bool {
	choice := gjson.Get(line, "choices.0")
	return choice.Get("delta").Exists() && !choice.Get("message").Exists() && valid(line)
}

// isUnfinishedJSON tells a value that was cut from one that is wrong, which a connection's end cannot always do.
func isUnfinishedJSON(text string) bool {
	if valid(text) {
		return false
	}
	return errors.Is(json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}
