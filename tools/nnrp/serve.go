package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

type serve struct {
	service
	listen   []string
	partials uint
	identity identityFlags
	clientCA authorityFlag
	backend  backend
	token    tokenFlag
}

func (a *app) serveCommand() *cobra.Command {
	s := &serve{service: service{app: a}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server that echoes each request, or fronts a model",
		Long: `Run a server that echoes each request, or fronts a model.

It prints each bound address on a line of its own. On Ctrl-C or SIGTERM it lets running operations
finish, for as long as --grace says, and exits with 0. Certificates, keys and tokens are read again
when their files change, and on SIGHUP.`,
		Example: `  nnrp serve
  nnrp serve --listen nnrp://127.0.0.1:0 --listen unix:///tmp/nnrp.sock --partials 1000
  nnrp serve --listen nnrps://:4433 --listen quic://:4433 --cert cert.pem --key key.pem
  nnrp serve --openai http://localhost:11434/v1`,
		Args: arguments(0, 0),
		RunE: s.serviceAction(s.run),
	}
	cmd.Flags().StringArrayVar(&s.listen, "listen", []string{fmt.Sprint("nnrp://127.0.0.1:", gen.DefaultPort)},
		"an nnrp://, nnrps://, quic://, unix://, npipe://, ws:// or wss:// `address`; port 0 picks a free one (repeatable)")
	cmd.Flags().UintVar(&s.partials, "partials", 0, "send this many partial results of 16 bytes before each echo")
	s.backend.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("partials", "openai")
	s.identity.register(cmd, "the server's")
	cmd.Flags().StringVar(&s.clientCA.path, "client-ca", "", "require a client certificate signed by one in this `file`")
	s.token.register(cmd, "token-file", tokenVariable, "require of clients")
	s.registerService(cmd)
	return cmd
}

func (s *serve) run(ctx context.Context, _ []string) error {
	options, err := s.tlsOptions()
	if err != nil {
		return err
	}
	token, err := s.token.load()
	if err != nil {
		return err
	}
	for i, address := range s.listen {
		s.listen[i] = withScheme(address)
	}
	if err := s.checkAddresses(token != ""); err != nil {
		return err
	}
	if token != "" {
		options = append(options, nnrp.WithAccept(s.requireToken))
	}
	if err := s.backend.load(s.log); err != nil {
		return err
	}
	options = append(options, nnrp.WithLogger(s.log), nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{}))
	server := nnrp.NewServer(s.handler(), options...)
	defer server.Close()
	bound, err := server.Listen(s.listen...)
	if _, refusedBySystem := errors.AsType[*net.OpError](err); refusedBySystem || syserr.Is(err, syscall.EADDRINUSE) {
		return err
	} else if err != nil {
		return usageError{err}
	}
	return s.operate(ctx, running{
		field: "address", addresses: bound,
		settings: settings{&s.identity, &s.clientCA, &s.token, &s.backend},
		ready:    s.backend.ready, shutdown: server.Shutdown, cut: s.backend.cut,
		wait: func() error {
			<-server.Done()
			return server.Err()
		},
	})
}

// checkAddresses refuses, before anything is bound, a server that would be more open than it looks.
func (s *serve) checkAddresses(hasToken bool) error {
	hasClientCA := s.clientCA.path != ""
	anySecure := false
	for _, text := range s.listen {
		address, err := route.Parse(text, true)
		if err != nil {
			return usageError{err}
		}
		anySecure = anySecure || address.Secure
		switch shown := route.Redact(address.URL); {
		case address.Transport == gen.TransportIPC: // it is for its owner alone
		case hasClientCA && !address.Secure:
			return usagef("--client-ca cannot guard %s, which has no TLS; listen only on nnrps://, quic://, wss://, unix:// or npipe:// addresses", shown)
		case s.backend.hasKey() && !hasToken && !hasClientCA && !isLoopback(address.URL.Hostname()):
			return usagef("anyone who can reach %s could use the backend's API key; require a token with $%s or --token-file, "+
				"or a certificate with --client-ca, or listen on 127.0.0.1", shown, tokenVariable)
		}
	}
	if s.identity.cert != "" && !anySecure {
		return usagef("--cert has no effect on plaintext addresses; add --listen with an nnrps://, quic:// or wss:// one")
	}
	return nil
}

func (s *serve) requireToken(_ context.Context, session *nnrp.ServerSession) error {
	if !sameToken(session.Credentials(), s.token.current()) {
		return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed, Diagnostic: "the token is missing or wrong"}
	}
	return nil
}

func (s *serve) handler() nnrp.Handler {
	if s.backend.url == "" {
		return nnrp.HandlerFunc(s.echo)
	}
	return &s.backend
}

func (s *serve) tlsOptions() ([]nnrp.ServerOption, error) {
	certificates, err := s.identity.load()
	if err == nil && certificates == nil && s.clientCA.path != "" {
		err = usagef("--client-ca needs --cert and --key")
	}
	if certificates == nil {
		return nil, err
	}
	if _, err := s.clientCA.load(); err != nil {
		return nil, err
	}
	config := s.currentTLS() // QUIC makes the key of its resets from the certificate's
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.currentTLS(), nil }
	return []nnrp.ServerOption{nnrp.WithTLS(config)}, nil
}

func (s *serve) currentTLS() *tls.Config {
	config := &tls.Config{Certificates: s.identity.current()}
	if roots := s.clientCA.current(); roots != nil {
		config.ClientCAs, config.ClientAuth = poolOf(roots), tls.RequireAndVerifyClientCert
	}
	return config
}

// echo answers with the request's body, described as the request described it.
func (s *serve) echo(ctx context.Context, op *nnrp.Operation) error {
	var partial []byte
	for number := range uint64(s.partials) {
		// The leading 1 keeps seven digits, and a space replaces it: "partial 0000001\n".
		partial = strconv.AppendUint(append(partial[:0], "partial"...), 1e7+(number+1)%1e7, 10)
		partial[len("partial")] = ' '
		partial = append(partial, '\n')
		if err := op.Partial(ctx, partial); err != nil {
			return err
		}
	}
	m := op.Request().Metadata
	result := gen.ResultPushMetadata{ActiveProfileID: op.Session().Open().ProfileID, PayloadKindBitmap: m.PayloadKindBitmap, PayloadFrameCount: m.PayloadFrameCount}
	if m.PayloadKindBitmap&gen.PayloadTensor != 0 {
		result.SectionCount, result.TileCount, result.CoveredTileCount = m.SectionCount, m.TileCount, m.TileCount
		result.TileBaseID, result.TileIndexBytes = m.TileBaseID, m.TileIndexBytes
	}
	return op.SendResult(ctx, result, op.Body())
}
