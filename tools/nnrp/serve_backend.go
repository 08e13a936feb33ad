package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

const (
	// keyVariable holds the backend's key, which a flag would show to every user of the machine.
	keyVariable = "OPENAI_API_KEY"
	// keptConnections is how many idle connections to the backend stay open.
	keptConnections = 256
)

// backend is the endpoint of serve --openai. When its files change it gets a new handler, and each
// request ends on the one that it began on.
type backend struct {
	url, keyFile, ca string
	watched[*openai.Handler]

	uncut context.Context // ends when the running answers are cut
	cut   context.CancelFunc
}

func (b *backend) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&b.url, "openai", "", "front the OpenAI-compatible endpoint at this `BASE_URL`")
	flags.StringVar(&b.keyFile, "openai-key-file", "", "give that endpoint the API key in this `file` (default $"+keyVariable+", if set)")
	flags.StringVar(&b.ca, "openai-ca", "", "trust only the certificates in this `file` for that endpoint")
}

// hasKey counts a query in the base URL, which is how some services take their key.
func (b *backend) hasKey() bool {
	keyInEnvironment := strings.TrimSpace(os.Getenv(keyVariable)) != ""
	return b.url != "" && (b.keyFile != "" || keyInEnvironment || strings.Contains(b.url, "?"))
}

// load does nothing without --openai.
func (b *backend) load(log *slog.Logger) error {
	b.uncut, b.cut = context.WithCancel(context.Background())
	usesTLS := strings.HasPrefix(strings.ToLower(strings.TrimSpace(b.url)), "https:")
	switch {
	case b.ca != "" && !usesTLS:
		return usagef("--openai-ca needs --openai with an https:// URL")
	case b.keyFile != "" && b.url == "":
		return usagef("--openai-key-file needs --openai")
	case b.url == "":
		return nil
	}
	parse := func(contents [][]byte) (*openai.Handler, error) { return b.newHandler(log, contents[0], contents[1]) }
	return b.loadOnce(parse, b.keyFile, b.ca)
}

func (b *backend) newHandler(log *slog.Logger, keyContent, caContent []byte) (_ *openai.Handler, err error) {
	key := os.Getenv(keyVariable)
	if b.keyFile != "" {
		key, err = parseToken(b.keyFile, keyVariable, string(textOfFile(keyContent)))
		if err != nil {
			return nil, err
		}
	}
	options := []openai.HandlerOption{openai.WithAPIKey(key), openai.WithLogger(log)}
	roots, err := parseCertificates(b.ca, caContent)
	if err != nil {
		return nil, err
	}
	if roots != nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.TLSClientConfig = &tls.Config{RootCAs: poolOf(roots)}
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = keptConnections, keptConnections
		options = append(options, openai.WithHTTPClient(&http.Client{Transport: transport}))
	}
	return openai.NewHandler(b.url, options...)
}

// ServeNNRP ends an answer that is cut with a drop, which tells its client more than a lost connection would.
func (b *backend) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(b.uncut, func() {
		cancel(&nnrp.DropError{Reason: gen.DropTransportClosed, Diagnostic: cutMessage})
	})
	defer stop()
	return b.current().ServeNNRP(ctx, op)
}

// ready returns nil without --openai, since an echo needs nobody.
func (b *backend) ready(ctx context.Context) error {
	if b.url == "" {
		return nil
	}
	return b.current().Ready(ctx)
}
