package nnrp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Listen binds all of the addresses or none, serves them in the background, and returns them as
// bound, with any port 0 filled in. Each can be given to [Dial].
//
// An address is nnrp://host:port, unix:///path or npipe://name; or nnrps://host:port, with [WithTLS];
// or quic://, ws:// or wss://, with [WithCarriers]. With no host it binds every interface.
// A Unix socket is for its owner alone, and replaces nothing but a dead socket.
func (s *Server) Listen(addresses ...string) ([]string, error) {
	listeners, bound, err := s.bindAll(addresses)
	if err != nil {
		return nil, err
	}
	for i, listener := range listeners {
		go func(address string) {
			if err := s.accept(listener); !errors.Is(err, ErrServerClosed) {
				s.config.log.Error("nnrp: a listener failed", "address", address, "error", err)
			}
		}(bound[i])
	}
	return bound, nil
}

// ListenAndServe is Listen that blocks until the server stops or a listener fails. After Shutdown
// or Close it returns [ErrServerClosed] at once; the program should then wait for Shutdown to return.
func (s *Server) ListenAndServe(addresses ...string) error {
	listeners, _, err := s.bindAll(addresses)
	if err != nil {
		return err
	}
	ended := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { ended <- s.accept(listener) }()
	}
	err = <-ended
	if !errors.Is(err, ErrServerClosed) {
		closeAll(listeners)
	}
	return err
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
		if c.tls == nil || len(c.tls.Certificates) == 0 && c.tls.GetCertificate == nil && c.tls.GetConfigForClient == nil {
			return nil, errors.New("it needs a certificate; see WithTLS")
		}
		config = c.tls.Clone()
	}
	return c.carriers[i].Listen(a.URL, config)
}
