package openai

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

const allowOrigin = "Access-Control-Allow-Origin"

// allowOrigin tells whether a request may pass, and lets the page of a trusted origin read its answer.
func (g *Gateway) allowOrigin(answer http.Header, r *http.Request) bool {
	// CrossOrigin lets every GET and OPTIONS pass, and does not show whom it trusts. So it is asked about a POST.
	asPost := *r
	asPost.Method = http.MethodPost
	answer.Add("Vary", "Origin")
	if g.CrossOrigin.Check(&asPost) != nil {
		return false
	}
	origin := r.Header.Get("Origin")
	asPost.Header = http.Header{"Origin": {origin}, "Sec-Fetch-Site": {"cross-site"}}
	if origin != "" && g.CrossOrigin.Check(&asPost) == nil {
		answer.Set(allowOrigin, origin)
	}
	return true
}

// answerPreflight reports false, and does nothing, for any other request than a trusted origin's preflight.
func answerPreflight(w http.ResponseWriter, r *http.Request) bool {
	answer := w.Header()
	if r.Method != http.MethodOptions || answer.Get(allowOrigin) == "" {
		return false
	}
	answer.Set("Access-Control-Allow-Methods", "GET, POST")
	answer.Set("Access-Control-Max-Age", "600")
	answer.Add("Vary", "Access-Control-Request-Headers")
	answer["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers") // each of OpenAI's clients has its own
	if r.Header.Get("Access-Control-Request-Private-Network") == "true" {
		answer.Set("Access-Control-Allow-Private-Network", "true")
	}
	w.WriteHeader(http.StatusNoContent)
	return true
}

// exposeHeaders lets a trusted page read the headers that are relayed.
func exposeHeaders(answer http.Header) {
	if answer.Get(allowOrigin) != "" {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(answer)), func(name string) bool { return !relayedName.MatchString(name) })
		answer.Add("Access-Control-Expose-Headers", strings.Join(names, ", "))
	}
}
