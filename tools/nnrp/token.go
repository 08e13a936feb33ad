package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	// tokenVariable holds the token that a server requires and a client gives.
	tokenVariable = "NNRP_TOKEN"
	maxTokenBytes = 16 << 10
)

// tokenFlag names the file of a token. The token itself is no flag, which would show it to every
// user of the machine.
type tokenFlag struct {
	path, variable string
	watched[string]
}

func (f *tokenFlag) register(cmd *cobra.Command, name, variable, use string) {
	f.variable = variable
	cmd.Flags().StringVar(&f.path, name, "", use+" the token in this `file` (default $"+variable+", if set)")
}

// load returns "" if no token is set. A file always gives one, however it changes later.
func (f *tokenFlag) load() (string, error) {
	if err := f.loadOnce(f.parseSource, f.path); err != nil {
		return "", err
	}
	return f.current(), nil
}

func (f *tokenFlag) parseSource(contents [][]byte) (string, error) {
	if f.path != "" {
		return parseToken(f.path, f.variable, string(textOfFile(contents[0])))
	}
	text := os.Getenv(f.variable)
	if text == "" {
		return "", nil
	}
	return parseToken("$"+f.variable, f.variable, text)
}

// parseToken names the source in its errors, and never shows the token.
func parseToken(source, variable, text string) (string, error) {
	token := strings.TrimSpace(text)
	switch {
	case token == "":
		return "", fmt.Errorf("%s holds no token", source)
	case len(text) > maxTokenBytes:
		return "", fmt.Errorf("%s is too long for a token: the most is %d bytes", source, maxTokenBytes)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s must hold one token of printable ASCII, on one line and with no space in it", source)
	case strings.HasPrefix(token, variable+"=") || strings.ContainsAny(token[:1], `"'`):
		return "", fmt.Errorf("%s must hold the token alone, with no name or quotes", source)
	}
	return token, nil
}

// sameToken compares hashes, so that its time tells nothing of the token, not even its length.
func sameToken(given []byte, token string) bool {
	a, b := sha256.Sum256(given), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// isLoopback tells whether only this machine can reach a host. No name but localhost is trusted to stay so.
func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.Unmap().IsLoopback()
}
