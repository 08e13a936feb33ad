package nnrp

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

// scheme is what the first word of an address says.
type scheme struct {
	transport gen.TransportID
	secure    bool
	endpoint  bool // it names an application, not one carrier's way to it
}

var schemes = map[string]scheme{
	"nnrp":  {transport: gen.TransportTCP, endpoint: true},
	"nnrps": {transport: gen.TransportTCP, endpoint: true, secure: true},
	"tcp":   {transport: gen.TransportTCP},
	"quic":  {transport: gen.TransportQUIC, secure: true},
	"unix":  {transport: gen.TransportIPC},
	"npipe": {transport: gen.TransportIPC},
	"ws":    {transport: gen.TransportWebSocket},
	"wss":   {transport: gen.TransportWebSocket, secure: true},
}

// address is a checked endpoint or locator. For TCP and QUIC its host has a port.
type address struct {
	scheme
	url *url.URL
}

// parseAddress reads an address to dial, or one to listen on, which may lack a host or have port 0.
func parseAddress(text string, listening bool) (address, error) {
	text = strings.TrimSpace(text)
	_, rest, _ := strings.Cut(text, "://")
	if authority, _, _ := strings.Cut(rest, "/"); strings.Contains(authority, "@") {
		return address{}, errors.New("nnrp: an address cannot carry a user or a password")
	}
	a, err := splitAddress(text, listening)
	if err != nil {
		shown, _, _ := strings.Cut(text, "?") // a query may hold a key
		return address{}, fmt.Errorf("nnrp: address %q: %w", shown, err)
	}
	return a, nil
}

func splitAddress(text string, listening bool) (address, error) {
	name, _, found := strings.Cut(text, "://")
	kind, known := schemes[strings.ToLower(name)]
	if !found || !known {
		return address{}, errors.New("it must start with nnrp://, nnrps://, tcp://, quic://, unix://, npipe://, ws:// or wss://")
	}
	u, err := url.Parse(text)
	if err != nil {
		return address{}, errors.Unwrap(err)
	}
	switch {
	case u.Fragment != "":
		return address{}, errors.New("it cannot have a #fragment")
	case u.Scheme == "unix" && (u.Host != "" || !path.IsAbs(u.Path)):
		return address{}, errors.New("a socket's path must be absolute, as in unix:///run/nnrp.sock")
	case u.Scheme == "npipe" && u.Host == "":
		return address{}, errors.New("it names no pipe")
	case kind.transport != gen.TransportIPC:
		err = settleHost(u, kind.transport, listening)
	}
	return address{kind, u}, err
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

// shown is the address without its query, which may hold a key.
func shown(u *url.URL) string {
	bare := *u
	bare.RawQuery = ""
	return bare.String()
}
