package quic

import (
	"crypto/tls"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ownProtocols is the user's NextProtos without those of the web. A config that is shared with net/http
// lists these, and this connection speaks none of them.
func ownProtocols(config *tls.Config) []string {
	return slices.DeleteFunc(slices.Clone(config.NextProtos), func(name string) bool {
		return name == "h2" || name == "h3" || strings.HasPrefix(name, "http/") || strings.HasPrefix(name, "acme-tls/")
	})
}

// withOptionalALPN has a server select one of the user's protocols, or else NNRP's, from a client that
// offers any. Rust's offers none, which crypto/tls would refuse on QUIC if the server listed some.
func withOptionalALPN(base *tls.Config) *tls.Config {
	outer := base.Clone()
	outer.GetConfigForClient = func(hello *tls.ClientHelloInfo) (config *tls.Config, err error) {
		if base.GetConfigForClient != nil {
			config, err = base.GetConfigForClient(hello)
			if err != nil {
				return nil, err
			}
		}
		if config == nil {
			config = base
		}
		config = config.Clone()
		config.NextProtos = append(ownProtocols(config), gen.ALPN)
		if len(hello.SupportedProtos) == 0 {
			config.NextProtos = nil
		}
		return config, nil
	}
	return outer
}
