package main

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// trustOrigins applies --trust-origin. A browser's Origin is compared byte for byte, so each is first
// spelled as a browser would: in lower case, with no default port and no slash at its end.
func (g *gateway) trustOrigins(protection *http.CrossOriginProtection) error {
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	for i, given := range g.origins {
		origin := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(given)), "/")
		scheme, _, _ := strings.Cut(origin, "://")
		origin = strings.TrimSuffix(origin, defaultPorts[scheme])
		if strings.ContainsAny(origin, "*,@") || protection.AddTrustedOrigin(origin) != nil {
			return usagef("--trust-origin takes one origin, such as https://app.example, with no path or wildcard; it was given %q", given)
		}
		g.origins[i] = origin
	}
	return nil
}

// admit returns the refusal of a request that may not pass.
func (g *gateway) admit(r *http.Request) error {
	token := g.required.current()
	if token == "" {
		return g.admitWithoutToken(r)
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && sameToken([]byte(strings.TrimSpace(given)), token) {
		return nil
	}
	return refusal(http.StatusUnauthorized, "invalid_api_key", "the API key is missing, or is not this gateway's token")
}

// admitWithoutToken keeps out a page whose own name is made to point at 127.0.0.1, which is not
// cross-site to its browser.
func (g *gateway) admitWithoutToken(r *http.Request) error {
	origin, host := r.Header.Get("Origin"), (&url.URL{Host: r.Host}).Hostname()
	if origin == "" || slices.Contains(g.origins, origin) || isLoopback(host) {
		return nil
	}
	return refusal(http.StatusForbidden, "cross_site_request", "without a token, a browser must call this gateway by a loopback address")
}

func refusal(status int, code, message string) error {
	return &openai.Error{Status: status, Type: "invalid_request_error", Code: code, Message: message}
}
