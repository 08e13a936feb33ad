package openai

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/tidwall/gjson"
)

const maxChunkBytes = 4 << 20

var errChunkTooLarge = backendError("a chunk of the backend's stream is above %d bytes", maxChunkBytes)

// readAnswer goes by the first character of the body, since backends mislabel it and ignore "stream".
func readAnswer(body io.Reader, out *Writer) error {
	buffered := bufio.NewReader(body)
	if mark, _ := buffered.Peek(len("\ufeff")); string(mark) == "\ufeff" {
		_, _ = buffered.Discard(len(mark))
	}
	first, err := skipBlanks(buffered)
	if err != nil {
		return err
	}
	events := &eventReader{out: out}
	if first != '{' && first != '[' {
		return events.read(buffered)
	}
	limited := &io.LimitedReader{R: buffered, N: maxAnswerBytes}
	decoder := json.NewDecoder(limited)
	var value json.RawMessage
	switch err := decoder.Decode(&value); {
	case err != nil && limited.N == 0:
		return errAnswerTooLarge
	case errors.As(err, new(*json.SyntaxError)):
		return errNoCompletion
	case err != nil:
		return errStreamCut
	case !gjson.GetBytes(value, "choices.0.delta").Exists() || gjson.GetBytes(value, "choices.0.message").Exists():
		return out.Completion(value)
	}
	if err := out.Chunk(value); err != nil { // a stream with a chunk on each line
		return err
	}
	return events.read(io.MultiReader(decoder.Buffered(), buffered))
}

// skipBlanks passes the blank lines with which some backends keep a connection alive, and peeks at what follows.
func skipBlanks(r *bufio.Reader) (byte, error) {
	for skipped := 0; skipped <= maxAnswerBytes; {
		if _, err := r.Peek(1); err != nil {
			return 0, errStreamCut
		}
		ahead, _ := r.Peek(r.Buffered())
		rest := bytes.TrimLeft(ahead, " \t\r\n")
		blanks, _ := r.Discard(len(ahead) - len(rest))
		if len(rest) > 0 {
			return rest[0], nil
		}
		skipped += blanks
	}
	return 0, errAnswerTooLarge
}

// eventReader reads server-sent events as model servers write them. A library for the standard would
// skip what some use for their errors: a field called error, or a line of bare JSON.
type eventReader struct {
	out   *Writer
	name  string // of the event under way
	data  []byte // its lines so far
	stray string // the last line that is no part of an event
	done  bool
}

func (r *eventReader) read(body io.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxChunkBytes)
	lines.Split(splitLines())
	for !r.done && lines.Scan() {
		if err := r.readLine(lines.Bytes()); err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case r.done:
	case errors.Is(err, bufio.ErrTooLong):
		return errChunkTooLarge
	case err != nil:
		return errStreamCut
	}
	if err := r.endEvent(); err != nil {
		return err
	}
	begun := len(r.out.answer.choices) > 0
	endedCleanly := r.done && begun && r.stray == ""
	switch {
	case r.out.answer.finished() || endedCleanly:
		return nil
	case r.stray == "":
		return errStreamCut
	case begun:
		return backendError("%s: %s", errStreamCut.Message, r.stray)
	}
	return backendError("%s: %s", errNoCompletion.Message, r.stray)
}

// splitLines ends a line at LF, CR or both, without waiting for what follows a CR.
func splitLines() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		if afterCR && len(data) > 0 && data[0] == '\n' {
			advance, data = 1, data[1:]
		}
		line, _, lf := bytes.Cut(data, []byte("\n"))
		line, _, cr := bytes.Cut(line, []byte("\r"))
		endsAtEOF := atEOF && len(line) > 0
		if !lf && !cr && !endsAtEOF {
			return 0, nil, nil
		}
		afterCR = cr
		return advance + min(len(line)+1, len(data)), line, nil
	}
}

func (r *eventReader) readLine(line []byte) error {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return r.endEvent()
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimSpace(value)
	switch string(field) {
	case "data":
		return r.addData(value)
	case "error":
		if len(value) > 0 && string(value) != "null" {
			r.name = "error"
			return r.addData(value)
		}
	case "event":
		r.name = string(value)
	case "", "id", "retry":
	default:
		if line[0] == '{' || len(r.data) > 0 {
			return r.addData(line)
		}
		r.stray = string(line)
	}
	return nil
}

// addData does not wait for the blank line after a whole chunk, which some backends leave out.
func (r *eventReader) addData(line []byte) error {
	switch {
	case len(r.data)+len(line) > maxChunkBytes:
		return errChunkTooLarge
	case len(r.data) > 0:
		r.data = append(append(r.data, '\n'), line...)
	case string(line) == "[DONE]" && r.name != "error":
		r.done = true
	case r.name == "":
		if whole, err := r.out.tryChunk(line); whole {
			return err
		}
		fallthrough
	default:
		r.data = append(r.data, line...)
	}
	return nil
}

func (r *eventReader) endEvent() error {
	name, data := r.name, r.data
	r.name, r.data = "", r.data[:0]
	hasOwnName := name != "" && name != "message"
	switch {
	case name == "error" && json.Valid(data) && !gjson.GetBytes(data, "error").Exists():
		return reportedError(0, `{"error":`+string(data)+"}") // the form that OpenAI's clients know
	case name == "error":
		return reportedError(0, string(data))
	case len(data) == 0:
		return nil
	case hasOwnName && !gjson.GetBytes(data, "choices").Exists() && !isError(gjson.ParseBytes(data)):
		return nil // such as a ping
	}
	return r.out.Chunk(data)
}
