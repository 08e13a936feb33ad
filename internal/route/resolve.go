package route

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Locate returns a carrier's locator: the one given as text, or else the endpoint's host and port.
func Locate(transport gen.TransportID, text string, endpoint Address) (Address, error) {
	if text == "" {
		if transport != gen.TransportTCP && transport != gen.TransportQUIC {
			return Address{}, errors.New("it needs a locator; see WithRoute")
		}
		text = (&url.URL{Scheme: transport.String(), Host: endpoint.URL.Host}).String()
	}
	locator, err := Parse(text, false)
	if err == nil && (locator.Transport != transport || locator.Endpoint) {
		err = fmt.Errorf("%s is no locator for %v", Redact(locator.URL), transport)
	}
	return locator, err
}

// Trust is how a client verifies its server. The zero value asks for no TLS.
type Trust struct {
	TLS  *tls.Config
	Root *x509.Certificate
}

// Secure settles a route's TLS. Whoever asks for TLS in any way never gets plaintext.
// chosen says that the user named this carrier, in a route or in the policy.
func Secure(locator, endpoint Address, given Trust, chosen bool) (driver.Route, error) {
	wanted := endpoint.Secure || given.TLS != nil || given.Root != nil
	switch {
	case wanted && !locator.Secure && locator.Transport != gen.TransportTCP:
		return driver.Route{}, fmt.Errorf("TLS was asked for, and %s:// has none", locator.URL.Scheme)
	case !wanted && !locator.Secure:
		return driver.Route{Locator: locator.URL}, nil
	case !wanted && !chosen:
		return driver.Route{}, errors.New("it always uses TLS, and the endpoint is nnrp://")
	}
	config := &tls.Config{}
	if given.TLS != nil {
		config = given.TLS.Clone()
	}
	if given.Root != nil {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AddCert(given.Root)
	}
	if !config.InsecureSkipVerify && config.RootCAs.Equal(x509.NewCertPool()) {
		return driver.Route{}, errors.New("its tls.Config trusts no server, since RootCAs is an empty pool; nil means the system's roots")
	}
	// The endpoint says who must answer, wherever the locator finds them. A URL names its own host.
	named := endpoint
	if locator.Transport == gen.TransportWebSocket {
		named = locator
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = strings.Cut(named.URL.Hostname(), "%") // no certificate names an IPv6 zone
	}
	return driver.Route{Locator: locator.URL, TLS: config, Root: given.Root}, nil
}
