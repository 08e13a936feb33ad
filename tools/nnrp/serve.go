package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/internal/syserr"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

// shutdownGrace is how long operations get to finish after Ctrl-C.
const shutdownGrace = 5 * time.Second

// keyVariable holds the backend's key, which a flag would show to every user of the machine.
const keyVariable = "OPENAI_API_KEY"

type serve struct {
	*app
	listen   []string
	partials uint
	identity identityFlags
	clientCA string
	backend  string
	token    tokenFlag
}

func (a *app) serveCommand() *cobra.Command {
	s := &serve{app: a}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server that echoes each request, or fronts a model",
		Long: `Run a server that echoes each request, or fronts a model.

It prints each bound address on a line of its own. On Ctrl-C it gives running operations
` + shutdownGrace.String() + ` to finish, and exits with 0.`,
		Example: `  nnrp serve
  nnrp serve --listen nnrp://127.0.0.1:0 --listen unix:///tmp/nnrp.sock --partials 1000
  nnrp serve --listen nnrps://:4433 --listen quic://:4433 --cert cert.pem --key key.pem
  nnrp serve --openai http://localhost:11434/v1`,
		Args: arguments(0, 0),
		RunE: a.action(s.run),
	}
	cmd.Flags().StringArrayVar(&s.listen, "listen", []string{fmt.Sprint("nnrp://127.0.0.1:", gen.DefaultPort)},
		"an nnrp://, nnrps://, quic://, unix://, npipe://, ws:// or wss:// `address`; port 0 picks a free one (repeatable)")
	cmd.Flags().UintVar(&s.partials, "partials", 0, "send this many partial results of 16 bytes before each echo")
	cmd.Flags().StringVar(&s.backend, "openai", "", "front the OpenAI-compatible endpoint at this `BASE_URL`, with the key in $"+keyVariable+", if any")
	cmd.MarkFlagsMutuallyExclusive("partials", "openai")
	s.identity.register(cmd, "the server's")
	cmd.Flags().StringVar(&s.clientCA, "client-ca", "", "require a client certificate signed by one in this `file`")
	s.token.register(cmd, "token-file", tokenVariable, "require of clients")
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
		options = append(options, requireToken(token))
	}
	log := slog.New(slog.NewTextHandler(escaper{s.stderr}, nil))
	handler, err := s.handler(log)
	if err != nil {
		return usageError{err}
	}
	server := nnrp.NewServer(handler, append(options, nnrp.WithLogger(log), nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{}))...)
	defer server.Close()
	bound, err := server.Listen(s.listen...)
	if _, refusedBySystem := errors.AsType[*net.OpError](err); refusedBySystem || syserr.Is(err, syscall.EADDRINUSE) {
		return err
	} else if err != nil {
		return usageError{err}
	}
	for _, address := range bound {
		if err := s.announce("address", address); err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
	case <-server.Done(): // a listener failed
		err = server.Err()
	}
	s.shutDown(server.Shutdown)
	return err
}

// checkAddresses refuses, before anything is bound, a server that would be more open than it looks.
func (s *serve) checkAddresses(hasToken bool) error {
	// A query in the base URL is how some services take their key.
	keyInEnvironment := strings.TrimSpace(os.Getenv(keyVariable)) != ""
	hasKey := s.backend != "" && (keyInEnvironment || strings.Contains(s.backend, "?"))
	anySecure := false
	for _, text := range s.listen {
		address, err := route.Parse(text, true)
		if err != nil {
			return usageError{err}
		}
		anySecure = anySecure || address.Secure
		switch shown := route.Redact(address.URL); {
		case address.Transport == gen.TransportIPC: // it is for its owner alone
		case s.clientCA != "" && !address.Secure:
			return usagef("--client-ca cannot guard %s, which has no TLS; listen only on nnrps://, quic://, wss://, unix:// or npipe:// addresses", shown)
		case hasKey && !hasToken && s.clientCA == "" && !isLoopback(address.URL.Hostname()):
			return usagef("anyone who can reach %s could use the backend's API key; require a token with $%s or --token-file, "+
				"or a certificate with --client-ca, or listen on 127.0.0.1", shown, tokenVariable)
		}
	}
	if s.identity.cert != "" && !anySecure {
		return usagef("--cert has no effect on plaintext addresses; add --listen with an nnrps://, quic:// or wss:// one")
	}
	return nil
}

func requireToken(token string) nnrp.ServerOption {
	return nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
		if !sameToken(session.Credentials(), token) {
			return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed, Diagnostic: "the token is missing or wrong"}
		}
		return nil
	})
}

// announce prints where a server listens.
func (a *app) announce(field, address string) error {
	if a.json {
		return writeJSON(a.stdout, map[string]string{field: address})
	}
	_, err := fmt.Fprintln(a.stdout, address)
	return err
}

func (a *app) shutDown(shutdown func(context.Context) error) {
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if shutdown(grace) != nil {
		a.notef("cut off the operations that were still running after %v", shutdownGrace)
	}
}

func (s *serve) handler(log *slog.Logger) (nnrp.Handler, error) {
	if s.backend == "" {
		return nnrp.HandlerFunc(s.echo), nil
	}
	return openai.NewHandler(s.backend, openai.WithAPIKey(os.Getenv(keyVariable)), openai.WithLogger(log))
}

func (s *serve) tlsOptions() ([]nnrp.ServerOption, error) {
	certificates, err := s.identity.load()
	if err == nil && certificates == nil && s.clientCA != "" {
		err = usagef("--client-ca needs --cert and --key")
	}
	if certificates == nil {
		return nil, err
	}
	config := &tls.Config{Certificates: certificates}
	if s.clientCA != "" {
		roots, err := readCertificates(s.clientCA)
		if err != nil {
			return nil, err
		}
		config.ClientCAs, config.ClientAuth = poolOf(roots), tls.RequireAndVerifyClientCert
	}
	return []nnrp.ServerOption{nnrp.WithTLS(config)}, nil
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
