package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

// clientFlags say how a command reaches its server.
type clientFlags struct {
	identity       identityFlags
	ca             authorityFlag
	serverName     string
	insecure       bool
	routes         []string
	policy, native string
	timeout        time.Duration
	token          tokenFlag
	plaintextToken bool
}

func (f *clientFlags) register(cmd *cobra.Command) { f.registerAs(cmd, "token-file", tokenVariable) }

// registerAs is register with other names for the token.
func (f *clientFlags) registerAs(cmd *cobra.Command, tokenName, variable string) {
	flags := cmd.Flags()
	f.token.register(cmd, tokenName, variable, "give the server")
	flags.BoolVar(&f.plaintextToken, "plaintext-token", false, "send the token even over a network without TLS")
	flags.StringVar(&f.ca.path, "ca", "", "trust only the certificates in this `file`, PEM or DER")
	f.identity.register(cmd, "a client")
	flags.StringVar(&f.serverName, "server-name", "", "the `name` that the server's certificate must have, if not the address's host")
	flags.BoolVar(&f.insecure, "insecure", false, "use TLS without checking the server's certificate")
	flags.StringArrayVar(&f.routes, "route", nil, "another way to the server: a tcp://, quic://, unix://, npipe://, ws:// or wss:// `locator` (repeatable)")
	flags.StringVar(&f.policy, "policy", gen.PolicyAuto.String(), "how to choose a route: auto, or prefer_ or force_ and one of tcp, quic, ipc, websocket")
	flags.StringVar(&f.native, "native", "", "run on the Rust runtime in this library or folder of libraries (a `path`)")
	flags.DurationVar(&f.timeout, "timeout", 0, "give up after this long, such as 30s (default no limit)")
	cmd.MarkFlagsMutuallyExclusive("ca", "insecure")
}

func (f *clientFlags) settings() settings { return settings{&f.identity, &f.ca, &f.token} }

// timeoutError is the end of --timeout, as against a time limit of the SDK or the server.
type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("gave up after %v", time.Duration(e)) }

// bounded applies --timeout to run.
func (f *clientFlags) bounded(ctx context.Context, run func(context.Context) error) error {
	if f.timeout == 0 {
		return run(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	err := run(ctx)
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		return timeoutError(f.timeout)
	}
	return err
}

var routeCarriers = map[string]gen.TransportID{
	"tcp": gen.TransportTCP, "quic": gen.TransportQUIC, "unix": gen.TransportIPC, "npipe": gen.TransportIPC,
	"ws": gen.TransportWebSocket, "wss": gen.TransportWebSocket,
}

func (f *clientFlags) options(addresses ...string) ([]nnrp.ClientOption, error) {
	var policy gen.TransportPolicy
	if err := policy.UnmarshalText([]byte(strings.ReplaceAll(f.policy, "-", "_"))); err != nil {
		return nil, usagef("--policy: %w", err)
	}
	if err := f.checkRouting(policy, addresses); err != nil {
		return nil, err
	}
	providers, err := f.providers()
	if err != nil {
		return nil, usagef("--native: %w", err)
	}
	options, err := f.tlsOptions()
	if err != nil {
		return nil, err
	}
	identity, err := f.tokenOptions()
	if err != nil {
		return nil, err
	}
	options = append(options, identity...)
	routed := map[gen.TransportID]bool{}
	for _, locator := range f.routes {
		scheme, _, _ := strings.Cut(locator, "://")
		carrier, known := routeCarriers[strings.ToLower(scheme)]
		if !known {
			return nil, usagef("--route must start with tcp://, quic://, unix://, npipe://, ws:// or wss://")
		}
		if routed[carrier] {
			return nil, usagef("--route is given twice for %v", carrier)
		}
		routed[carrier] = true
		options = append(options, nnrp.WithRoute(carrier, nnrp.Route{Locator: locator}))
	}
	for i, provider := range providers {
		providers[i] = renewingProvider{provider, f}
	}
	return append(options, nnrp.WithPolicy(policy), nnrp.WithProviders(providers...)), nil
}

// checkRouting refuses flags that the addresses would override, or that would override an address.
func (f *clientFlags) checkRouting(policy gen.TransportPolicy, addresses []string) error {
	named, forced := route.Preferred(policy)
	var endpoints []string
	var locators []route.Address
	for _, text := range addresses {
		address, err := route.Parse(withScheme(text), false)
		switch {
		case err != nil:
			return usageError{err}
		case address.Endpoint:
			endpoints = append(endpoints, address.URL.Host)
		default:
			locators = append(locators, address)
		}
	}
	if len(f.routes) > 0 && len(slices.Compact(endpoints)) > 1 {
		return usagef("--route leads to one server, and there are several; give each one's locator as its address")
	}
	if len(endpoints) > 0 {
		return nil
	}
	for _, locator := range locators {
		switch shown := route.Redact(locator.URL); {
		case len(f.routes) > 0:
			return usagef("%s is a route itself; with --route, give an nnrp:// or nnrps:// address", shown)
		case forced && named != locator.Transport:
			return usagef("--policy %v rules out %s", policy, shown)
		}
	}
	return nil
}

func (f *clientFlags) tokenOptions() ([]nnrp.ClientOption, error) {
	token, err := f.token.load()
	if token == "" {
		return nil, err
	}
	options := []nnrp.ClientOption{nnrp.WithCredentials(func(context.Context) ([]byte, error) { return []byte(f.token.current()), nil })}
	if f.plaintextToken {
		options = append(options, nnrp.WithPlaintextCredentials())
	}
	return options, nil
}

func (f *clientFlags) providers() ([]nnrp.Provider, error) {
	if f.native != "" {
		return ffi.Load(f.native)
	}
	return append(nnrp.DefaultProviders(), quic.Provider(), websocket.Provider()), nil
}

func (f *clientFlags) tlsOptions() (options []nnrp.ClientOption, err error) {
	config := &tls.Config{ServerName: f.serverName, InsecureSkipVerify: f.insecure}
	config.Certificates, err = f.identity.load()
	if err != nil {
		return nil, err
	}
	needed := f.serverName != "" || f.insecure || config.Certificates != nil
	roots, err := f.ca.load()
	if err != nil {
		return nil, err
	}
	if len(roots) == 1 { // the one form that the Rust runtime takes
		options = append(options, nnrp.WithRootCertificate(roots[0]))
	} else if roots != nil {
		config.RootCAs, needed = poolOf(roots), true
	}
	if needed {
		options = append(options, nnrp.WithTLS(config))
	}
	return options, nil
}

// withScheme reads a bare host:port as nnrp://. A path or a mistyped scheme is left for the SDK to refuse.
func withScheme(address string) string {
	if strings.Contains(address, "/") {
		return address
	}
	return "nnrp://" + strings.TrimSpace(address)
}

// blame sorts an error of Dial or Probe: whatever is not about the routes is about their arguments.
func blame(err error) error {
	if _, noRoute := errors.AsType[*nnrp.RouteError](err); err != nil && !noRoute {
		return usageError{err}
	}
	return err
}

func (f *clientFlags) dial(ctx context.Context, address string, more ...nnrp.ClientOption) (*nnrp.Client, error) {
	options, err := f.options(address)
	if err != nil {
		return nil, err
	}
	client, err := nnrp.Dial(ctx, withScheme(address), append(options, more...)...)
	return client, blame(err)
}

// tracer prints each frame among the messages.
func (a *app) tracer() nnrp.ClientOption {
	var mu sync.Mutex
	start := time.Now()
	return nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, p nnrp.Packet) {
		mu.Lock()
		defer mu.Unlock()
		direction, arrow := "received", "<"
		if sent {
			direction, arrow = "sent", ">"
		}
		elapsed := milliseconds(time.Since(start))
		if !a.json {
			fmt.Fprintf(a.stderr, "%9.3f ms %s %s\n", elapsed, arrow, viewOf(p).short())
			return
		}
		_ = writeJSON(a.stderr, struct { // a lost message does not fail the request
			Ms        float64 `json:"ms"`
			Direction string  `json:"direction"`
			packetView
		}{elapsed, direction, viewOf(p)})
	}})
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
