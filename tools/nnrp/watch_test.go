package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func rewrite(t *testing.T, path string, content []byte) {
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func contentOf(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func certificatePEM(cert *rustpeer.Cert) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.DER})
}

// watching watches on a fake clock. Its function lets so many readings pass, and returns what they logged.
func watching(t *testing.T, all ...setting) func(readings time.Duration) string {
	var log bytes.Buffer
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	logged := make(chan string, 16)
	go settings(all).watch(ctx, slog.New(slog.NewTextHandler(lineSender(logged), nil)), nil)
	return func(readings time.Duration) string {
		time.Sleep(readings * watchInterval)
		synctest.Wait()
		log.Reset()
		for len(logged) > 0 {
			log.WriteString(<-logged)
		}
		return log.String()
	}
}

type lineSender chan<- string

func (s lineSender) Write(line []byte) (int, error) {
	s <- string(line)
	return len(line), nil
}

func TestATokenFollowsItsFileButNeverHalfOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := &tokenFlag{path: fileOf(t, []byte("first"))}
		_, err := token.load()
		require.NoError(t, err)
		pass := watching(t, token)
		assert.Empty(t, pass(5))

		rewrite(t, token.path, []byte("s"))
		assert.Empty(t, pass(1))
		assert.Equal(t, "first", token.current())
		rewrite(t, token.path, []byte("\ufeffsecond\r\n"))
		assert.Contains(t, pass(2), "reloaded")
		assert.Equal(t, "second", token.current())

		require.NoError(t, os.Remove(token.path))
		assert.Empty(t, pass(1))
		require.NoError(t, os.Rename(fileOf(t, []byte("third")), token.path))
		assert.NotContains(t, pass(2), "WARN")
		assert.Equal(t, "third", token.current())

		for _, spoiled := range []string{"", " \n", "hush hush"} {
			rewrite(t, token.path, []byte(spoiled))
			said := pass(10)
			assert.Equal(t, 1, strings.Count(said, "cannot reload"), said)
			assert.NotContains(t, said, "hush")
			assert.Equal(t, "third", token.current())
		}
		require.NoError(t, os.Remove(token.path))
		assert.Equal(t, 1, strings.Count(pass(10), "cannot reload"))
		assert.Equal(t, "third", token.current())
	})
}

func TestACertificateWaitsForItsKeyAndForItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := rustpeer.NewCert(t), rustpeer.NewCert(t)
		identity := &identityFlags{cert: first.CertFile, key: first.KeyFile}
		_, err := identity.load()
		require.NoError(t, err)
		pass := watching(t, identity)

		chain := slices.Concat(certificatePEM(second), certificatePEM(first))
		rewrite(t, identity.cert, chain)
		assert.Equal(t, 1, strings.Count(pass(10), "does not match"))
		rewrite(t, identity.key, contentOf(t, second.KeyFile))
		rewrite(t, identity.cert, chain[:len(chain)-100])
		assert.Contains(t, pass(2), "cut short")
		assert.Equal(t, [][]byte{first.DER}, identity.current()[0].Certificate)

		rewrite(t, identity.cert, slices.Concat([]byte("\ufeff"), bytes.ReplaceAll(chain, []byte("\n"), []byte("\r"))))
		assert.Contains(t, pass(2), "reloaded")
		assert.Equal(t, [][]byte{second.DER, first.DER}, identity.current()[0].Certificate)
	})
}

// Kubernetes mounts a secret as links into a folder, and swaps the link to that folder.
func TestAnAuthorityFollowsASwappedLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := rustpeer.NewCert(t), rustpeer.NewCert(t)
		data := filepath.Join(t.TempDir(), "..data")
		if err := os.Symlink(filepath.Dir(first.CertFile), data); err != nil {
			t.Skip("this user may make no links:", err)
		}
		ca := &authorityFlag{path: filepath.Join(data, filepath.Base(first.CertFile))}
		_, err := ca.load()
		require.NoError(t, err)
		pass := watching(t, ca)

		require.NoError(t, os.Symlink(filepath.Dir(second.CertFile), data+"_tmp"))
		require.NoError(t, os.Rename(data+"_tmp", data))
		pass(2)
		assert.Equal(t, second.DER, ca.current()[0].Raw)

		rewrite(t, ca.path, nil)
		assert.Contains(t, pass(2), "is empty")
		assert.Equal(t, second.DER, ca.current()[0].Raw)
	})
}
