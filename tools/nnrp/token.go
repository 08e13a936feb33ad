package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"io"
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
type tokenFlag struct{ path, variable string }

func (f *tokenFlag) register(cmd *cobra.Command, name, variable, use string) {
	f.variable = variable
	cmd.Flags().StringVar(&f.path, name, "", use+" the token in this `file` (default $"+variable+", if set)")
}

// load returns "" if no token is set. Its errors never show the token.
func (f *tokenFlag) load() (string, error) {
	text, source := os.Getenv(f.variable), "$"+f.variable
	if f.path != "" {
		file, err := os.Open(f.path)
		if err != nil {
			return "", usageError{err}
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(asText(file), maxTokenBytes+1))
		if err != nil {
			return "", usageError{err}
		}
		text, source = string(data), f.path
	} else if text == "" {
		return "", nil
	}
	token := strings.TrimSpace(text)
	switch {
	case token == "":
		return "", usagef("%s holds no token", source)
	case len(text) > maxTokenBytes:
		return "", usagef("%s is too long for a token: the most is %d bytes", source, maxTokenBytes)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", usagef("%s must hold one token of printable ASCII, on one line and with no space in it", source)
	case strings.HasPrefix(token, f.variable+"=") || strings.ContainsAny(token[:1], `"'`):
		return "", usagef("%s must hold the token alone, with no name or quotes", source)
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
