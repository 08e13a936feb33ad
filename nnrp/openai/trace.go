package openai

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// trace is the two headers of W3C's Trace Context. The zero trace is none.
type trace struct {
	Parent string `json:"traceparent"`
	State  string `json:"tracestate,omitempty"`
}

// traceParent is a version, a trace, a span and flags. A later version may add to them.
var traceParent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?$`)

// newTrace leaves out what is not fit for a header.
func newTrace(parent, state string) trace {
	const maxStateBytes = 4 << 10
	if !traceParent.MatchString(parent) {
		return trace{}
	}
	if len(state) > maxStateBytes || !printable(state) {
		state = ""
	}
	return trace{parent, state}
}

func traceIn(header http.Header) trace {
	return newTrace(header.Get("Traceparent"), strings.Join(header.Values("Tracestate"), ","))
}

// traceOf prefers whole headers in a TRACE_CONTEXT's attributes, which are a URL query, then those of
// a gateway's caller, and last the message's own ids, of which the trace's has only 64 bits.
func traceOf(context *nnrp.TraceContext, hinted trace) trace {
	hinted = newTrace(hinted.Parent, hinted.State)
	if context == nil {
		return hinted
	}
	attributes, _ := url.ParseQuery(string(context.Attributes)) // they may be anything else
	ids, sampled := context.Metadata, 0
	if ids.Flags.Has(gen.TraceSampled) {
		sampled = 1
	}
	own := trace{Parent: fmt.Sprintf("00-%032x-%016x-%02x", ids.TraceID, ids.SpanID, sampled)}
	return cmp.Or(newTrace(attributes.Get("traceparent"), attributes.Get("tracestate")), hinted, own)
}

func (t trace) addTo(header http.Header) {
	if t.Parent != "" {
		header.Set("Traceparent", t.Parent)
	}
	if t.State != "" {
		header.Set("Tracestate", t.State)
	}
}
