//go:build install

package install

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var release = module.Version{Path: gen.SDKModule, Version: "v0.0.0-install"}

func TestInstall(t *testing.T) {
	// Dependencies reach the real module cache in the ordinary way, checked against go.sum.
	// That cache then serves as the user's proxy, so nothing below needs a network.
	checkout := shell{t: t, dir: rustpeer.Root()}
	checkout.run("go", "mod", "download")
	checkout.run("go", "mod", "graph")
	realCache := strings.TrimSpace(checkout.run("go", "env", "GOMODCACHE"))
	dependencies := "file://" + filepath.Join(realCache, "cache", "download")

	repository, proxy := publish(checkout)
	t.Run("from a git URL", func(t *testing.T) {
		installAndUse(newUser(t, "GOPROXY="+dependencies, "GONOPROXY="+release.Path,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+release.Path))
	})
	t.Run("from a module zip", func(t *testing.T) {
		installAndUse(newUser(t, "GOPROXY=file://"+proxy+","+dependencies, "GONOPROXY=none"))
	})
	assert.NoDirExists(t, filepath.Join(realCache, release.String()))
}

func installAndUse(user shell) {
	t := user.t
	at := func(pkg string) string { return release.Path + pkg + "@" + release.Version }
	user.run("go", "mod", "init", "example.com/user")
	user.run("go", "get", at("/nnrp"))
	copyFile(t, filepath.Join(rustpeer.Root(), "examples", "hello", "main.go"), filepath.Join(user.dir, "main.go"))
	assert.Equal(t, "\"HELLO\"\n\"FROM\"\n\"GO\"\nresult: \"done\"\n", user.run("go", "run", "."))

	user.run("go", "install", at("/tools/nnrp"), at("/tools/nnrpgen"))
	bin := filepath.Join(user.dir, "..", "bin")
	require.NoError(t, os.WriteFile(filepath.Join(user.dir, "ping.json"), []byte(`{"type": "PING"}`), 0o600))
	assert.Regexp(t, "^NNRP", user.run(filepath.Join(bin, "nnrp"), "encode", "ping.json"))

	user.run("go", "get", "-tool", at("/tools/nnrpgen"))
	user.run("go", "tool", "nnrpgen", "init", "schema")
	user.run("go", "tool", "nnrpgen", "generate", "--out", "wire")
	user.run(filepath.Join(bin, "nnrpgen"), "generate", "--out", "wire", "--check")
	user.run("go", "get", "-t", "./wire/...")
	user.run("go", "vet", "./wire/...")

	copyFile(t, filepath.Join("testdata", "native", "main.go"), filepath.Join(user.dir, "native", "main.go"))
	user.run("go", "get", at("/ffi"))
	user.run("go", "mod", "vendor")
	vendored := user.with("CGO_ENABLED=1", "GOPROXY=off", "GOMODCACHE="+t.TempDir())
	assert.Equal(t, "through Rust", vendored.run("go", "run", "-mod=vendor", "./native", rustpeer.Library(t)))
}

// publish makes a tagged repository of the tracked files as they are now, and a proxy that has their zip.
func publish(checkout shell) (repository, proxy string) {
	t := checkout.t
	repository, proxy = t.TempDir(), t.TempDir()
	for name := range strings.SplitSeq(strings.TrimSuffix(checkout.run("git", "ls-files", "-z"), "\x00"), "\x00") {
		if _, err := os.Stat(filepath.Join(checkout.dir, name)); !errors.Is(err, fs.ErrNotExist) {
			copyFile(t, filepath.Join(checkout.dir, name), filepath.Join(repository, name))
		}
	}
	git := shell{t: t, dir: repository, env: ownGit}
	git.run("git", "init")
	git.run("git", "add", "--all", "--force")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	git.run("git", "tag", release.Version)

	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, release, repository))
	versions := filepath.Join(proxy, release.Path, "@v")
	copyFile(t, filepath.Join(repository, "go.mod"), filepath.Join(versions, release.Version+".mod"))
	for name, content := range map[string][]byte{
		"list":                    []byte(release.Version + "\n"),
		release.Version + ".info": fmt.Appendf(nil, `{"Version": %q}`, release.Version),
		release.Version + ".zip":  archive.Bytes(),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), content, 0o600))
	}
	return repository, proxy
}

// ownGit keeps git from the machine's settings, and from the network.
var ownGit = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}

// newUser has an empty folder and an empty module cache. Their paths are the same in every run of
// one checkout, because the build cache knows a package by its path. The module index is off, since it
// takes a version's list of files to be fixed.
func newUser(t *testing.T, source ...string) shell {
	caches, err := os.UserCacheDir()
	require.NoError(t, err)
	home := filepath.Join(caches, fmt.Sprintf("nnrp-install-test-%.4x", sha256.Sum256([]byte(rustpeer.Root()))))
	require.NoError(t, os.RemoveAll(home))
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(home)) })
	user := shell{t: t, dir: filepath.Join(home, "module"), env: slices.Concat(ownGit, source)}
	require.NoError(t, os.MkdirAll(user.dir, 0o700))
	return user.with("GOMODCACHE="+filepath.Join(home, "modules"), "GOBIN="+filepath.Join(home, "bin"),
		"GOFLAGS=-modcacherw -buildvcs=false", "GOSUMDB=off", "GOWORK=off", "GODEBUG=goindex=0", "CGO_ENABLED=0")
}

type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

// run returns the standard output of a command that must succeed.
func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	// Under a git hook, inherited GIT_ variables would aim git at the checkout.
	inherited := slices.DeleteFunc(cmd.Environ(), func(v string) bool {
		return s.env != nil && strings.HasPrefix(v, "GIT_")
	})
	cmd.Env = slices.Concat(inherited, s.env)
	stdout, err := cmd.Output()
	require.NoError(s.t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	content, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o700))
	require.NoError(t, os.WriteFile(to, content, 0o600))
}
