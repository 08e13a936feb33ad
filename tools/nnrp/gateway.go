package main

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// upstreamTokenVariable is apart from the callers' token, because a Rust server drops a client that gives one.
const upstreamTokenVariable = "NNRP_UPSTREAM_TOKEN"

type gateway struct {
	service
	clientFlags // towards the servers
	limits      nnrp.PoolLimits
	inFlight    int

	listen   string
	https    identityFlags
	required tokenFlag
	origins  []string
}

func (a *app) gatewayCommand() *cobra.Command {
	_, cmd := a.newGateway()
	return cmd
}

func (a *app) newGateway() (*gateway, *cobra.Command) {
	g := &gateway{service: service{app: a}}
	cmd := &cobra.Command{
		Use:   "gateway ADDR...",
		Short: "Let OpenAI clients reach NNRP servers over HTTP",
		Long: `Let OpenAI clients reach NNRP servers over HTTP.

It prints its URL, serves /v1/chat/completions, /v1/responses, /v1/embeddings and /v1/models from
the addresses, and logs a line for each request. GET /health answers 200 while a model can answer.
With a token, callers give it as their API key; without one, it listens only on loopback.
--timeout bounds each request.

--https-cert and --https-key make it serve HTTPS; --cert, --key and --ca are for reaching the
servers. Certificates, keys and tokens are read again when their files change, and on SIGHUP.`,
		Example: `  nnrp gateway nnrp://127.0.0.1
  nnrp gateway --listen :8433 --https-cert cert.pem --https-key key.pem --token-file token.txt nnrps://gpu-1 nnrps://gpu-2`,
		Args: arguments(1, -1),
		RunE: g.serviceAction(g.run),
	}
	cmd.Flags().StringVar(&g.listen, "listen", "127.0.0.1:8433", "the `HOST:PORT` to serve on; port 0 picks a free one")
	g.https.registerAs(cmd, "https-", "serve HTTPS with this")
	cmd.Flags().IntVar(&g.limits.MaxSessions, "max-sessions", 0, "open up to `N` sessions on all servers together (default 256)")
	cmd.Flags().IntVar(&g.limits.MaxForeignSessions, "max-foreign-sessions", 0, "open up to `N` sessions on each server of another SDK (default 8, as the vLLM adapter serves)")
	cmd.Flags().IntVar(&g.inFlight, "max-in-flight", 0, "run up to `N` requests on a session (default 4, or the 2 that another SDK's server grants)")
	g.required.register(cmd, "token-file", tokenVariable, "require of callers")
	cmd.Flags().StringArrayVar(&g.origins, "trust-origin", nil, "let a browser's pages from this `origin` call, such as https://app.example (repeatable)")
	g.registerAs(cmd, "upstream-token-file", upstreamTokenVariable)
	g.registerService(cmd)
	return g, cmd
}

func (g *gateway) run(ctx context.Context, addresses []string) error {
	if _, err := g.required.load(); err != nil {
		return err
	}
	if _, err := g.https.load(); err != nil {
		return err
	}
	address, err := g.listenAddress()
	if err != nil {
		return err
	}
	pool, err := g.pool(addresses)
	if err != nil {
		return err
	}
	defer pool.Close()
	api := openai.NewGateway(pool)
	api.Log, api.Admit = g.log, g.admit
	if err := g.trustOrigins(api.CrossOrigin); err != nil {
		return err
	}
	listener, err := listenHTTP(address)
	if err != nil {
		return err
	}
	defer listener.Close()

	requests, cancelRequests := context.WithCancelCause(context.Background())
	defer cancelRequests(nil)
	server := g.newHTTPServer(g.handler(api))
	server.BaseContext = func(net.Listener) context.Context { return requests }
	defer server.Close()
	g.warnOfPlainHTTP(address)
	return g.operate(ctx, running{
		field: "url", addresses: []string{g.scheme() + "://" + listener.Addr().String()},
		settings: append(g.settings(), &g.https, &g.required),
		ready:    api.Ready, shutdown: server.Shutdown,
		wait: func() error { return g.accept(server, listener) },
		cut: func() {
			cancelRequests(&openai.Error{Status: http.StatusServiceUnavailable, Type: "server_error", Code: "shutting_down", Message: cutMessage})
		},
	})
}

func (g *gateway) scheme() string {
	if g.https.cert != "" {
		return "https"
	}
	return "http"
}

// listenAddress returns the HOST:PORT of --listen, which may also be the URL that the gateway will print.
func (g *gateway) listenAddress() (string, error) {
	address := strings.TrimPrefix(g.listen, g.scheme()+"://")
	host, isValid := hostOf(address)
	switch {
	case strings.HasPrefix(address, "https://"):
		return "", usagef("serving HTTPS needs --https-cert and --https-key; --cert and --key are a client certificate for the servers")
	case strings.HasPrefix(address, "http://"):
		return "", usagef("--https-cert serves HTTPS, and --listen asks for plain HTTP")
	case !isValid:
		return "", usagef("--listen must be HOST:PORT, such as 127.0.0.1:8433")
	case !isLoopback(host) && g.required.current() == "":
		return "", usagef("anyone who can reach %s could use the servers; require a token with $%s or --token-file, or listen on 127.0.0.1", address, tokenVariable)
	}
	return address, nil
}

func (g *gateway) warnOfPlainHTTP(address string) {
	const remedy = "for HTTPS give --https-cert and --https-key"
	host, _ := hostOf(address)
	switch {
	case g.scheme() == "https":
	case g.identity.cert != "":
		g.log.Warn("serving plain HTTP: --cert is a client certificate for the servers; " + remedy)
	case !isLoopback(host):
		g.log.Warn("serving plain HTTP, which shows callers' tokens and prompts to the network; " + remedy)
	default:
		g.log.Info("serving plain HTTP to this machine; " + remedy)
	}
}

// accept serves until the listener fails or is closed.
func (g *gateway) accept(server *http.Server, listener net.Listener) error {
	if g.scheme() == "http" {
		return server.Serve(listener)
	}
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &g.https.current()[0], nil }}
	return server.ServeTLS(listener, "", "")
}

func (g *gateway) pool(addresses []string) (*nnrp.Pool, error) {
	switch {
	case g.limits.MaxSessions < 0 || g.limits.MaxForeignSessions < 0:
		return nil, usagef("--max-sessions and --max-foreign-sessions cannot be negative")
	case g.inFlight < 0 || g.inFlight > math.MaxUint16:
		return nil, usagef("--max-in-flight must be from 1 to %d", math.MaxUint16)
	}
	options, err := g.options(addresses...)
	if err != nil {
		return nil, err
	}
	if g.inFlight > 0 {
		options = append(options, nnrp.WithMaxInFlight(g.inFlight))
	}
	for i, address := range addresses {
		addresses[i] = withScheme(address)
	}
	pool, err := nnrp.NewPool(addresses, nnrp.WithPoolLimits(g.limits), nnrp.WithClientOptions(options...), nnrp.WithResolver(net.DefaultResolver, 0))
	return pool, blame(err)
}

func (g *gateway) handler(api *openai.Gateway) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(healthRoute, g.healthHandler(api.Ready))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_ = g.bounded(r.Context(), func(ctx context.Context) error {
			api.ServeHTTP(w, r.WithContext(ctx))
			return nil
		})
	})
	return mux
}
