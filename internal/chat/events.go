package chat

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// Event is one server-sent event.
type Event struct {
	Name string
	// Labels are its id and retry lines, each with its line's end.
	Labels string
	Data   string
	// IsObject says that Data is a valid JSON object.
	IsObject bool
}

// Append writes the event in the standard's form.
func (e Event) Append(out []byte) []byte {
	if e.Name != "" {
		out = append(append(append(out, "event: "...), e.Name...), '\n')
	}
	data := e.Data
	switch {
	case strings.IndexByte(data, '\n') < 0 && strings.IndexByte(data, '\r') < 0:
	case e.IsObject:
		data = oneLine.Replace(data)
	default:
		data = strings.ReplaceAll(data, "\n", "\ndata: ")
	}
	return append(append(append(append(out, e.Labels...), "data: "...), data...), "\n\n"...)
}

// oneLine suits JSON, where a line's end can only be space, to the many clients that read a line for an event.
var oneLine = strings.NewReplacer("\n", " ", "\r", " ")

// NewEvent returns an event that has only data.
func NewEvent(data string) Event {
	return Event{Data: data, IsObject: strings.HasPrefix(strings.TrimSpace(data), "{") && valid(data)}
}

// Failure returns the error that an event is by its name, or nil.
func (e Event) Failure() error {
	switch {
	case e.Name != "error":
		return nil
	case valid(e.Data) && !gjson.Get(e.Data, "error").Exists():
		return reported(`{"error":` + e.Data + "}") // the form that OpenAI's clients know
	}
	return reported(e.Data)
}

// ParseEvent is [Chunk.Parse] for an event of a chat. It reports false for one that is beside the point, such as a ping.
func (c *Chunk) ParseEvent(e Event) (isChunk bool, err error) {
	hasOwnName := e.Name != "" && e.Name != "message"
	switch {
	case e.Name == "error":
		return false, e.Failure()
	case hasOwnName && !gjson.Get(e.Data, "choices").Exists() && !isError(gjson.Parse(e.Data)):
		return false, nil
	case !e.IsObject:
		return false, backendFault("a chunk of the backend's stream is unreadable: %s", e.Data)
	}
	return true, c.Parse(e.Data)
}

// eventReader reads server-sent events as model servers write them. A library for the standard would
// skip what some use for their errors: a field called error, or a line of bare JSON.
type eventReader struct {
	to       Receiver
	maxBytes int

	name, labels string // of the event under way
	data         []byte // its lines so far
	afterLine    bool   // the last line was not blank
	stray        string // the last line that is no part of an event
	done         bool
}

func (r *eventReader) tooLarge() error {
	return backendFault("a chunk of the backend's stream is above %d bytes", r.maxBytes)
}

func (r *eventReader) read(body io.Reader) (done bool, err error) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, r.maxBytes)
	lines.Split(splitLines())
	for !r.done && lines.Scan() {
		if err := r.readLine(lines.Bytes()); err != nil {
			return false, err
		}
	}
	switch err := lines.Err(); {
	case r.done:
	case errors.Is(err, bufio.ErrTooLong):
		return false, r.tooLarge()
	case err != nil:
		return false, ErrCut
	}
	if len(r.data) > 0 && r.name != "error" && isUnfinishedJSON(string(r.data)) {
		return false, ErrCut
	}
	if err := r.endEvent(); err != nil {
		return false, err
	}
	progress := r.to.Progress()
	endedCleanly := r.done && progress == Begun && r.stray == ""
	switch {
	case progress == Finished || endedCleanly:
		return r.done, nil
	case r.stray == "":
		return false, ErrCut
	case progress == Begun:
		return false, backendFault("%s: %s", ErrCut, r.stray)
	}
	return false, backendFault("%s: %s", ErrNoCompletion, r.stray)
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
	afterLine := r.afterLine
	r.afterLine = len(line) > 0
	switch {
	case len(line) == 0 && afterLine:
		return r.endEvent()
	case len(line) == 0:
		return r.to.Alive("")
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimSpace(value)
	switch string(field) {
	case "":
		return r.to.Alive(string(line))
	case "data":
		return r.addData(value)
	case "error":
		if len(value) > 0 && string(value) != "null" {
			r.name = "error"
			return r.addData(value)
		}
	case "event":
		r.name = string(value)
	case "id", "retry":
		if len(r.labels) < maxLabelBytes {
			r.labels += string(line) + "\n"
		}
	default:
		if line[0] == '{' || len(r.data) > 0 {
			return r.addData(line)
		}
		r.stray = string(line)
	}
	return nil
}

const maxLabelBytes = 1 << 10

// addData does not wait for the blank line after a whole object, which some backends leave out.
func (r *eventReader) addData(line []byte) error {
	switch {
	case len(r.data)+len(line) > r.maxBytes:
		return r.tooLarge()
	case len(r.data) > 0:
		r.data = append(append(r.data, '\n'), line...)
	case string(line) == Done && r.name != "error":
		r.done = true
	default:
		if event := NewEvent(string(line)); event.IsObject {
			return r.send(event)
		}
		r.data = append(r.data, line...)
	}
	return nil
}

func (r *eventReader) endEvent() error {
	if len(r.data) == 0 && r.name != "error" {
		r.name, r.labels = "", ""
		return nil
	}
	return r.send(NewEvent(string(r.data)))
}

func (r *eventReader) send(event Event) error {
	event.Name, event.Labels = r.name, r.labels
	r.name, r.labels, r.data = "", "", r.data[:0]
	return r.to.Event(event)
}
