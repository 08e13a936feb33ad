// Package route reads addresses, and decides by which carrier and with what TLS a client reaches
// its server. It dials nothing itself and has no state. Package nnrp calls it.
package route

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Scheme is what the first word of an address says.
type Scheme struct {
	Transport gen.TransportID
	Secure    bool
	Endpoint  bool // it names an application, not one carrier's way to it
}

var schemes = map[string]Scheme{
	"nnrp":  {Transport: gen.TransportTCP, Endpoint: true},
	"nnrps": {Transport: gen.TransportTCP, Endpoint: true, Secure: true},
	"tcp":   {Transport: gen.TransportTCP},
	"quic":  {Transport: gen.TransportQUIC, Secure: true},
	"unix":  {Transport: gen.TransportIPC},
	"npipe": {Transport: gen.TransportIPC},
	"ws":    {Transport: gen.TransportWebSocket},
	"wss":   {Transport: gen.TransportWebSocket, Secure: true},
}

// Address is a checked endpoint or locator. For TCP and QUIC its host has a port.
type Address struct {
	Scheme
	URL *url.URL
}

// Parse reads an address to dial, or one to listen on, which may lack a host or have port 0.
func Parse(text string, listening bool) (Address, error) {
	text = strings.TrimSpace(text)
	_, rest, _ := strings.Cut(text, "://")
	if authority, _, _ := strings.Cut(rest, "/"); strings.Contains(authority, "@") {
		return Address{}, errors.New("nnrp: an address cannot carry a user or a password")
	}
	a, err := splitAddress(text, listening)
	if err != nil {
		shown, _, _ := strings.Cut(text, "?") // a query may hold a key
		return Address{}, fmt.Errorf("nnrp: address %q: %w", shown, err)
	}
	return a, nil
}

func splitAddress(text string, listening bool) (Address, error) {
	name, _, found := strings.Cut(text, "://")
	kind, known := schemes[strings.ToLower(name)]
	if !found || !known {
		return Address{}, errors.New("it must start with nnrp://, nnrps://, tcp://, quic://, unix://, npipe://, ws:// or wss://")
	}
	u, err := url.Parse(text)
	if err != nil {
		return Address{}, errors.Unwrap(err)
	}
	switch {
	case u.Fragment != "":
		return Address{}, errors.New("it cannot have a #fragment")
	case u.Scheme == "unix" && (u.Host != "" || !path.IsAbs(u.Path)):
		return Address{}, errors.New("a socket's path must be absolute, as in unix:///run/nnrp.sock")
	case u.Scheme == "npipe" && u.Host == "":
		return Address{}, errors.New("it names no pipe")
	case kind.Transport != gen.TransportIPC:
		err = settleHost(u, kind.Transport, listening)
	}
	return Address{kind, u}, err
}

func settleHost(u *url.URL, transport gen.TransportID, listening bool) error {
	// A listener may leave the host out, if it has a port. WebSocket gets none by default.
	if u.Hostname() == "" && (!listening || transport == gen.TransportWebSocket && u.Port() == "") {
		return errors.New("it names no host")
	}
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return errors.New("an IPv6 host goes in brackets, as in [::1]")
	}
	if u.Port() == "" {
		if transport != gen.TransportWebSocket {
			u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(gen.DefaultPort))
		}
		return nil
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 && !listening {
		return fmt.Errorf("port %s is outside 1 to 65535", u.Port())
	}
	return nil
}

// Redact is the address without its query, which may hold a key.
func Redact(u *url.URL) string {
	bare := *u
	bare.RawQuery = ""
	return bare.String()
}
