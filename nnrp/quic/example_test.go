package quic_test

import (
	"context"
	"crypto/tls"
	"log"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
)

// One port number serves both TLS and QUIC.
func ExampleCarrier() {
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) })
	cert, err := tls.LoadX509KeyPair("cert.pem", "key.pem")
	if err != nil {
		log.Fatal(err)
	}
	server := nnrp.NewServer(handler,
		nnrp.WithTLS(&tls.Config{Certificates: []tls.Certificate{cert}}),
		nnrp.WithCarriers(quic.Carrier{}))
	log.Fatal(server.ListenAndServe("nnrps://:4433", "quic://:4433"))
}

// The client takes QUIC where UDP gets through, and TLS elsewhere.
func ExampleProvider() {
	ctx := context.Background()
	client, err := nnrp.Connect(ctx, "nnrps://models.example.com",
		nnrp.WithProviders(append(nnrp.DefaultProviders(), quic.Provider())...),
		nnrp.WithPolicy(gen.PolicyPreferQUIC))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
