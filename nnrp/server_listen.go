package nnrp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Listen binds all of the addresses or none, serves them in the background, and returns them as
// bound, with any port 0 filled in. Each can be given to [Dial]. If one fails later, all of them
// close, and [Server.Done] and [Server.Err] report it. Connections that are open go on.
//
// An address is nnrp://host:port, unix:///path or npipe://name; or nnrps://host:port, with [WithTLS];
// or quic://, ws:// or wss://, with [WithCarriers]. With no host it binds every interface.
// A Unix socket is for its owner alone, and replaces nothing but a dead socket.
func (s *Server) Listen(addresses ...string) ([]string, error) {
	listeners, bound, err := s.bindAll(addresses)
	if err != nil {
		return nil, err
	}
	go func() {
		if err := s.acceptAll(listeners, bound); !errors.Is(err, ErrServerClosed) {
			s.config.log.Error("nnrp: a listener failed", "error", err)
		}
	}()
	return bound, nil
}

// ListenAndServe is Listen that blocks until the server stops or a listener fails. After Shutdown
// or Close it returns [ErrServerClosed] at once; the program should then wait for Shutdown to return.
func (s *Server) ListenAndServe(addresses ...string) error {
	listeners, bound, err := s.bindAll(addresses)
	if err != nil {
		return err
	}
	return s.acceptAll(listeners, bound)
}

// ListenerError reports a listener that failed after it was bound. Those bound with it were closed too.
type ListenerError struct {
	Address string
	Err     error
}

func (e *ListenerError) Error() string {
	return "nnrp: listening on " + e.Address + ": " + e.Err.Error()
}
func (e *ListenerError) Unwrap() error { return e.Err }

// acceptAll serves a set of listeners, which stand or fall together.
func (s *Server) acceptAll(listeners []*net.Listener, bound []string) error {
	ended := make(chan *ListenerError, len(listeners))
	for i, listener := range listeners {
		go func() {
			address, _, _ := strings.Cut(bound[i], "?") // a query may hold a key
			ended <- &ListenerError{address, s.accept(listener)}
		}()
	}
	first := <-ended
	if errors.Is(first, ErrServerClosed) {
		return ErrServerClosed
	}
	closeAll(listeners)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setErr(first)
	return first
}

func closeAll(listeners []*net.Listener) {
	for _, listener := range listeners {
		(*listener).Close()
	}
}

func (s *Server) bindAll(addresses []string) (listeners []*net.Listener, bound []string, err error) {
	if len(addresses) == 0 {
		return nil, nil, errors.New("nnrp: no address to listen on")
	}
	if err := s.usable(); err != nil {
		return nil, nil, err
	}
	for _, text := range addresses {
		listener, address, err := s.bind(text)
		if err != nil {
			closeAll(listeners)
			return nil, nil, err
		}
		listeners, bound = append(listeners, &listener), append(bound, address)
	}
	return listeners, bound, s.track(listeners...)
}

func (s *Server) bind(text string) (net.Listener, string, error) {
	a, err := route.Parse(text, true)
	if err != nil {
		return nil, "", err
	}
	listener, err := s.config.listen(a)
	if err != nil {
		return nil, "", fmt.Errorf("nnrp: listening on %s: %w", route.Redact(a.URL), err)
	}
	if a.Transport != gen.TransportIPC {
		// A host's name stays, because certificates are issued for it.
		if host, port, err := net.SplitHostPort(listener.Addr().String()); err == nil {
			a.URL.Host = net.JoinHostPort(cmp.Or(a.URL.Hostname(), host), port)
		}
	}
	return listener, a.URL.String(), nil
}

func (c *serverConfig) listen(a route.Address) (net.Listener, error) {
	i := slices.IndexFunc(c.carriers, func(k ServerCarrier) bool { return k.Transport() == a.Transport })
	if i < 0 {
		return nil, fmt.Errorf("it needs the carrier of the package nnrp/%v; see WithCarriers", a.Transport)
	}
	var config *tls.Config
	if a.Secure {
		if c.tls == nil || !hasCertificate(c.tls) {
			return nil, errors.New("it needs a certificate; see WithTLS")
		}
		config = c.tls.Clone()
	}
	return c.carriers[i].Listen(a.URL, config)
}

func hasCertificate(config *tls.Config) bool {
	return len(config.Certificates) > 0 || config.GetCertificate != nil || config.GetConfigForClient != nil
}
