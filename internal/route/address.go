// Package route reads addresses, and decides by which carrier and with what TLS a client reaches
// its server. It dials nothing itself and has no state. Package nnrp calls it.
package route

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"runtime"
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

// Parse reads an address to dial, or one to listen on, which may lack a host. The String of its URL
// reads back as the same address.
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
	name, rest, found := strings.Cut(text, "://")
	name = strings.ToLower(name)
	kind, known := schemes[name]
	if !found || !known {
		return Address{}, errors.New("it must start with nnrp://, nnrps://, tcp://, quic://, unix://, npipe://, ws:// or wss://")
	}
	if kind.Transport == gen.TransportIPC {
		u, err := localURL(name, rest)
		return Address{kind, u}, err
	}
	u, err := url.Parse(name + "://" + escapeZone(rest))
	if err != nil {
		return Address{}, errors.Unwrap(err)
	}
	if _, err := url.Parse(u.String()); err != nil { // net/url prints such a zone in a form that it does not read
		return Address{}, errors.New("an IPv6 zone must be plain ASCII: give the interface's number")
	}
	if u.Fragment != "" {
		return Address{}, errors.New("it cannot have a #fragment")
	}
	return Address{kind, u}, settleHost(u, kind.Transport, listening)
}

// localURL reads the name of a socket or a pipe. It has no query or fragment, so ? and # belong to
// the name. Escapes are decoded as in a URL, unless some % starts none: then the name is as written.
func localURL(scheme, name string) (*url.URL, error) {
	if decoded, err := url.PathUnescape(name); err == nil {
		name = decoded
	}
	host, _, _ := strings.Cut(name, "/")
	switch {
	case strings.Contains(name, "\x00"):
		return nil, errors.New("it has a NUL byte")
	case scheme == "npipe" && host == "":
		return nil, errors.New("it names no pipe")
	case scheme == "unix" && !path.IsAbs(name):
		return nil, errors.New("a socket's path must be absolute, as in unix:///run/nnrp.sock")
	case scheme == "unix" && len(name) > maxSocketPath():
		return nil, fmt.Errorf("the socket's path is too long: it has %d bytes, and this system takes %d", len(name), maxSocketPath())
	}
	return &url.URL{Scheme: scheme, Host: host, Path: name[len(host):]}, nil
}

// maxSocketPath is the size of the system's sun_path, less the final NUL.
func maxSocketPath() int {
	if runtime.GOOS == "darwin" || strings.HasSuffix(runtime.GOOS, "bsd") {
		return 103
	}
	return 107
}

// escapeZone turns an IPv6 host as net.Addr prints it, [fe80::1%eth0], into a URL's [fe80::1%25eth0].
func escapeZone(afterScheme string) string {
	host, _, _ := strings.Cut(afterScheme, "]")
	_, zone, zoned := strings.Cut(host, "%")
	if escaped := strings.HasPrefix(zone, "25") && zone != "25"; !strings.HasPrefix(host, "[") || !zoned || escaped {
		return afterScheme
	}
	return strings.Replace(afterScheme, "%", "%25", 1)
}

func settleHost(u *url.URL, transport gen.TransportID, listening bool) error {
	// A listener may leave the host out, if it has a port. WebSocket gets none by default.
	hasPort := transport != gen.TransportWebSocket || u.Port() != ""
	needsHost := !listening || !hasPort
	if needsHost && u.Hostname() == "" {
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
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil {
		return fmt.Errorf("port %s is above 65535", u.Port())
	}
	return nil
}

// Redact is the address without its query, which may hold a key.
func Redact(u *url.URL) string {
	bare := *u
	bare.RawQuery = ""
	return bare.String()
}
