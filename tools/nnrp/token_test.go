package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestServeRequiresItsToken(t *testing.T) {
	call := []string{"call", serving(t, "--listen", anyPort, "--token-file", fileOf(t, []byte("hush\n"))), "hi"}
	piped(t, "", call...).failsWith(t, exitFailed, "the token is missing or wrong")
	t.Setenv(tokenVariable, "hus")
	piped(t, "", call...).failsWith(t, exitFailed, "the token is missing or wrong")
	for _, saved := range []string{"hush", "\ufeffhush \r\n\r\n", "\xff\xfeh\x00u\x00s\x00h\x00\r\x00\n\x00"} {
		assert.Equal(t, "hi", succeeds(t, "", append(call, "--token-file", fileOf(t, []byte(saved)))...))
	}
	t.Setenv(tokenVariable, "hush\r")
	traced := piped(t, "", append(call, "--trace")...)
	assert.Equal(t, "hi", traced.stdout, traced.stderr)
	assert.NotContains(t, traced.stderr, "hush")
}

func TestABadTokenFileIsNamed(t *testing.T) {
	for saved, cause := range map[string]string{
		"\n": "no token", "hush\nhush": "one line", "Bearer hush": "no space", `"hush"`: "quotes", "NNRP_TOKEN=hush": "no name", string(make([]byte, 1<<20)): "too long",
	} {
		got := piped(t, "", "serve", "--listen", anyPort, "--token-file", fileOf(t, []byte(saved)))
		got.failsWith(t, exitUsage, cause)
		assert.NotContains(t, got.stderr, "hush")
	}
}

func TestServeRefusesToBeMoreOpenThanItLooks(t *testing.T) {
	t.Setenv(keyVariable, "secret")
	const url = "http://127.0.0.1:1/v1"
	check := func(s *serve, hasToken bool, listen ...string) error {
		s.listen = listen
		return s.checkAddresses(hasToken)
	}
	for _, address := range []string{"nnrp://:1", "nnrp://0.0.0.0", "nnrps://[::]:1", "ws://192.0.2.1:1", "quic://localhost.example"} {
		assert.ErrorContains(t, check(&serve{backend: backend{url: url}}, false, anyPort, address), "API key", address)
		assert.NoError(t, check(&serve{backend: backend{url: url}}, true, address), address)
		assert.NoError(t, check(&serve{}, false, address), address)
	}
	assert.NoError(t, check(&serve{backend: backend{url: url}}, false, anyPort, "nnrp://LocalHost", "ws://[::1]:1", "unix:///s"))
	assert.NoError(t, check(&serve{backend: backend{url: url}, clientCA: authorityFlag{path: "ca"}}, false, "nnrps://:1", "unix:///s"))
	for _, address := range []string{"nnrp://:1", "ws://127.0.0.1:1"} {
		assert.ErrorContains(t, check(&serve{clientCA: authorityFlag{path: "ca"}}, true, "nnrps://:1", address), "--client-ca", address)
	}

	// Were there no check, the first address would fail to bind, and the second would not be tried.
	unbindable := "unix://" + filepath.ToSlash(filepath.Join(t.TempDir(), "missing", "s"))
	piped(t, "", "serve", "--openai", url, "--listen", unbindable, "--listen", ":0").failsWith(t, exitUsage, "API key")
}
