package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const (
	// upstreamTokenVariable is apart from the callers' token, because a Rust server drops a client that gives one.
	upstreamTokenVariable = "NNRP_UPSTREAM_TOKEN"
	maxHTTPConnections    = 8192
	healthTimeout         = time.Second
)

type gateway struct {
	*app
	clientFlags
	listen   string
	required tokenFlag
	limits   nnrp.PoolLimits
	inFlight int
}

func (a *app) gatewayCommand() *cobra.Command {
	_, cmd := a.newGateway()
	return cmd
}

func (a *app) newGateway() (*gateway, *cobra.Command) {
	g := &gateway{app: a}
	cmd := &cobra.Command{
		Use:   "gateway ADDR...",
		Short: "Let OpenAI clients reach NNRP servers over HTTP",
		Long: `Let OpenAI clients reach NNRP servers over HTTP.

It prints its URL, and serves /v1/chat/completions from a pool of the addresses. GET /health
answers 200 while a server can be reached. With a token, callers give it as their API key;
without one, it listens only on loopback. --timeout bounds each request.`,
		Example: `  nnrp gateway nnrp://127.0.0.1
  nnrp gateway --listen :8433 --token-file token.txt nnrps://gpu-1 nnrps://gpu-2`,
		Args: arguments(1, -1),
		RunE: a.action(g.run),
	}
	cmd.Flags().StringVar(&g.listen, "listen", "127.0.0.1:8433", "the `HOST:PORT` to serve HTTP on; port 0 picks a free one")
	cmd.Flags().IntVar(&g.limits.MaxSessions, "max-sessions", 0, "open up to `N` sessions on all servers together (default 256)")
	cmd.Flags().IntVar(&g.limits.MaxForeignSessions, "max-foreign-sessions", 0, "open up to `N` sessions on each server of another SDK (default 8, as the vLLM adapter serves)")
	cmd.Flags().IntVar(&g.inFlight, "max-in-flight", 0, "run up to `N` requests on a session (default 4, or the 2 that another SDK's server grants)")
	g.required.register(cmd, "token-file", tokenVariable, "require of callers")
	g.registerAs(cmd, "upstream-token-file", upstreamTokenVariable)
	return g, cmd
}

func (g *gateway) run(ctx context.Context, addresses []string) error {
	token, err := g.required.load()
	if err != nil {
		return err
	}
	host, _, err := net.SplitHostPort(g.listen)
	switch {
	case err != nil || strings.Contains(g.listen, "/"):
		return usagef("--listen must be HOST:PORT, such as 127.0.0.1:8433")
	case !isLoopback(host) && token == "":
		return usagef("anyone who can reach %s could use the servers; require a token with $%s or --token-file, or listen on 127.0.0.1", g.listen, tokenVariable)
	case !isLoopback(host):
		g.notef("callers send their token over plain HTTP; put a proxy with TLS in front")
	}
	pool, err := g.pool(addresses)
	if err != nil {
		return err
	}
	defer pool.Close()
	listener, err := net.Listen("tcp", g.listen)
	if err != nil {
		return err
	}
	log := slog.NewTextHandler(escaper{g.stderr}, nil)
	server := &http.Server{
		Handler: g.handler(pool, token, slog.New(log)), ErrorLog: slog.NewLogLogger(log, slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxHTTPConnections)) }()
	if err := g.announce("url", "http://"+listener.Addr().String()); err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		g.shutDown(server.Shutdown)
		return nil
	}
}

func (g *gateway) pool(addresses []string) (*nnrp.Pool, error) {
	switch {
	case g.limits.MaxSessions < 0 || g.limits.MaxForeignSessions < 0:
		return nil, usagef("--max-sessions and --max-foreign-sessions cannot be negative")
	case g.inFlight < 0 || g.inFlight > math.MaxUint16:
		return nil, usagef("--max-in-flight must be from 1 to %d", math.MaxUint16)
	}
	options, err := g.options()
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

func (g *gateway) handler(pool *nnrp.Pool, token string, log *slog.Logger) http.Handler {
	chats := openai.NewGateway(pool)
	chats.Log = log
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if err := pool.Ready(ctx); err != nil {
			log.Warn("not ready", "error", err)
			http.Error(w, "no server is ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r, token) {
			return
		}
		_ = g.bounded(r.Context(), func(ctx context.Context) error {
			chats.ServeHTTP(w, r.WithContext(ctx))
			return nil
		})
	})
	return mux
}

// admit tells whether a request may pass, and answers it if not.
func admit(w http.ResponseWriter, r *http.Request, token string) bool {
	refuse := func(status int, code, message string) bool {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = writeJSON(w, map[string]any{"error": &openai.Error{Type: "invalid_request_error", Code: code, Message: message}})
		return false
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hasToken := strings.EqualFold(scheme, "Bearer") && sameToken([]byte(strings.TrimSpace(given)), token)
	switch {
	// A page whose own name is made to point at 127.0.0.1 is not cross-site to its browser.
	case token == "" && r.Header.Get("Origin") != "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		return refuse(http.StatusForbidden, "cross_site_request", "without a token, a browser must call this gateway by a loopback address")
	case token != "" && !hasToken:
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(http.StatusUnauthorized, "invalid_api_key", "the API key is missing, or is not this gateway's token")
	}
	return true
}
