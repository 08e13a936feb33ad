package openai

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	jsonType   = "application/json"
	streamType = "text/event-stream"

	maxHeaders     = 32  // that are relayed
	maxHeaderBytes = 256 // of each one's name, and of its value
)

// reply is a backend's HTTP response, or a part of it, on its way from a [Handler] to a [Gateway] that
// asked for it. It is the field "http" of an event, and comes in one of two ways:
//
//   - All of it is in the last event.
//   - The status and header are in a first event of the type relayHead. Each later partial result is
//     pieceMark and a piece of the body, which in a stream is one event. The last event has the rest.
type reply struct {
	Status int               `json:"status,omitempty"`
	Header map[string]string `json:"header,omitempty"`
	// Body is nil in a failure that the gateway is to put into words.
	Body []byte `json:"body"`
}

const relayHead EventType = "http.head"

const pieceMark = '>' // with which no JSON begins

// replyIn returns nil if the event has none, or one that no handler would send.
func replyIn(event Event) *reply {
	var r reply
	if json.Unmarshal([]byte(gjson.GetBytes(event.Raw, "http").Raw), &r) != nil {
		return nil
	}
	if !isSuccess(r.Status) && !isFailure(r.Status) {
		return nil
	}
	r.Header = relayable(r.Header)
	return &r
}

// headOf returns a response's status, and those of its headers that are relayed.
func headOf(response *http.Response) reply {
	header := map[string]string{}
	for name, values := range response.Header {
		header[name] = strings.Join(values, ", ")
	}
	for hopByHop := range strings.SplitSeq(header["Connection"], ",") {
		delete(header, http.CanonicalHeaderKey(strings.TrimSpace(hopByHop)))
	}
	return reply{Status: response.StatusCode, Header: relayable(header)}
}

// relayedName matches the headers for the body's type, retries, rate limits and the request id. Any
// other may be about the backend's connection, account or cookies.
var relayedName = regexp.MustCompile(`(?i)^([a-z]+-)*(retry-after(-ms)?|should-retry|rate-?limit(-[a-z0-9]+)*|request-id)$|^content-type$`)

func relayable(header map[string]string) map[string]string {
	kept := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := headerValue(header[name])
		isFit := value != "" && len(name) <= maxHeaderBytes && printable(name)
		if isFit && len(kept) < maxHeaders && relayedName.MatchString(name) {
			kept[http.CanonicalHeaderKey(name)] = value
		}
	}
	return kept
}

// headerValue returns text if it is fit for a header, and otherwise "".
func headerValue(text string) string {
	if len(text) > maxHeaderBytes || !printable(text) {
		return ""
	}
	return text
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func isEventStream(contentType string) bool {
	return strings.HasPrefix(strings.ToLower(contentType), streamType)
}

// labelled returns r with the given Content-Type, since backends mislabel their answers.
func (r reply) labelled(contentType string) reply {
	header := map[string]string{}
	maps.Copy(header, r.Header)
	header["Content-Type"] = contentType
	r.Header = header
	return r
}
