// Gateway puts many tenants on a pool of NNRP workers. It knows a tenant by its token, limits its
// requests in flight, counts its tokens, and serves Prometheus metrics and a readiness check.
//
//	go run . -tenants tenants.json nnrp://127.0.0.1:5001 nnrp://127.0.0.1:5002
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

var (
	listen      = flag.String("listen", "nnrp://127.0.0.1:4433", "where tenants connect")
	admin       = flag.String("admin", "127.0.0.1:9090", "where /metrics and /ready are served")
	tenantsFile = flag.String("tenants", "", "a JSON file of tenants, such as tenants.json")
	certificate = flag.String("cert", "", "a PEM certificate, for an nnrps:// address")
	key         = flag.String("key", "", "its PEM key")
)

func main() {
	flag.Parse()
	if *tenantsFile == "" || flag.NArg() == 0 {
		log.Fatal("usage: gateway -tenants FILE [flags] WORKER...")
	}
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(workers []string) error {
	file, err := os.Open(*tenantsFile)
	if err != nil {
		return err
	}
	defer file.Close()
	all, err := readTenants(file)
	if err != nil {
		return err
	}
	var options []nnrp.ServerOption
	if *certificate != "" {
		pair, err := tls.LoadX509KeyPair(*certificate, *key)
		if err != nil {
			return err
		}
		options = append(options, nnrp.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	}
	pool, err := nnrp.NewPool(workers, nnrp.WithResolver(net.DefaultResolver, 10*time.Second))
	if err != nil {
		return err
	}
	return serve(newGateway(pool, all, options...))
}

// serve runs the gateway until a signal comes or a listener fails, and then drains it.
func serve(g *gateway) error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	failed := make(chan error, 2)
	web := &http.Server{Addr: *admin, Handler: g.admin(), ReadHeaderTimeout: 10 * time.Second}
	go func() { failed <- web.ListenAndServe() }()
	go func() { failed <- g.server.ListenAndServe(*listen) }()
	log.Printf("serving %s, and /metrics and /ready at http://%s", *listen, *admin)

	var err error
	select {
	case err = <-failed:
	case <-signalled.Done():
	}
	stop() // a second signal ends the program at once
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(err, g.shutdown(ctx), web.Close())
}
