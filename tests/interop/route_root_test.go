package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestARoutesOwnRootReplacesTheClients(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.TLS)
	right, wrong := server.Cert.Root(), rustpeer.NewCert(t).Root()

	client, err := nnrp.Dial(t.Context(), server.Locator, nnrp.WithRootCertificate(right))
	require.NoError(t, err)
	require.NoError(t, client.Close())
	client, err = nnrp.Dial(t.Context(), server.Locator, nnrp.WithRootCertificate(wrong), nnrp.WithRoute(gen.TransportTCP, nnrp.Route{Root: right}))
	require.NoError(t, err)
	require.NoError(t, client.Close())
	_, err = nnrp.Dial(t.Context(), server.Locator, nnrp.WithRootCertificate(right), nnrp.WithRoute(gen.TransportTCP, nnrp.Route{Root: wrong}))
	require.ErrorContains(t, err, "x509")
}
