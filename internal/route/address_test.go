package route

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAddressesAreSettled(t *testing.T) {
	for text, want := range map[string]string{
		"nnrp://localhost":            "nnrp://localhost:4433",
		" NNRPS://models.test:9\n":    "nnrps://models.test:9",
		"nnrp://[::1]/models/a":       "nnrp://[::1]:4433/models/a",
		"nnrp://host:":                "nnrp://host:4433",
		"unix:///run/a@b.sock":        "unix:///run/a@b.sock",
		"wss://host/nnrp?key=1":       "wss://host/nnrp?key=1",
		"nnrp://host:0":               "nnrp://host:0",
		"nnrp://[fe80::1%eth0]":       "nnrp://[fe80::1%25eth0]:4433",
		"ws://[fe80::1%25eth0]/a%20b": "ws://[fe80::1%25eth0]/a%20b",
		"quic://[fe80::1%25]:9":       "quic://[fe80::1%2525]:9",
		"ws://[::1]/a%20b":            "ws://[::1]/a%20b",
		"npipe://a?b/c#d":             "npipe://a%3Fb/c%23d",
		"npipe://models":              "npipe://models",
	} {
		a, err := Parse(text, false)
		require.NoError(t, err, text)
		require.Equal(t, want, a.URL.String())
	}
}

func TestBadAddressesNameTheirFaultAndHideSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "must start with nnrp://",
		"localhost:4433":                      "must start with nnrp://",
		"https://host?key=secret":             "must start with nnrp://",
		"nnrp://":                             "names no host",
		"nnrp://:4433":                        "names no host",
		"unix:///a%00b":                       "NUL",
		"unix:///" + strings.Repeat("d", 107): "too long: it has 108 bytes",
		"ws://[fe80::1%é]":                    "plain ASCII",
		"nnrp://host:65536":                   "above 65535",
		"nnrp://host:http":                    "invalid port",
		"nnrp://::1":                          "brackets",
		"nnrp://user:secret@host":             "user or a password",
		"nnrp://host#part":                    "#fragment",
		"unix://relative/path":                "must be absolute",
		"npipe://":                            "names no pipe",
		"ws://ho st/?token=secret":            "invalid character",
	} {
		_, err := Parse(text, false)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "secret")
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"nnrp://localhost", "nnrps://[::1]:9/a", "unix:///a b", "unix:///a?b#c%", "ws://[::1%lo]", "npipe://x", "wss://h/p?q", "quic://:0", "ws://"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, listening bool) {
		a, err := Parse(text, listening)
		if err != nil {
			return
		}
		again, err := Parse(a.URL.String(), listening)
		require.NoError(t, err)
		require.Equal(t, a.Scheme, again.Scheme)
		require.Equal(t, a.URL.Host, again.URL.Host)
		require.Equal(t, a.URL.Path, again.URL.Path)
	})
}
