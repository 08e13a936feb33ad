//go:build released

package released

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	release = "99b1de6"
	clone   = "../.."
	peer    = "tests/released/peer"
)

var only = flag.String("only", ".", "run only the peer's tests that match this")

func TestAMixedFleet(t *testing.T) {
	older, newer := buildPeer(t, unpackRelease(t)), buildPeer(t, clone)
	talk := func(client, server string) func(*testing.T) {
		return func(t *testing.T) {
			output, err := exec.Command(client, "-test.v", "-test.timeout=8m", "-test.run="+*only, "-server="+server).CombinedOutput()
			t.Logf("%s", output)
			require.NoError(t, err)
			require.Contains(t, string(output), "--- PASS", "no test ran")
		}
	}
	t.Run("old client, new server", talk(older, newer))
	t.Run("new client, old server", talk(newer, older))
}

// unpackRelease returns a folder that has the release, and in it today's source of the peer.
func unpackRelease(t *testing.T) string {
	tree := t.TempDir()
	archive := filepath.Join(tree, "release.tar")
	output, err := command(clone, "git", "archive", "--output", archive, release).CombinedOutput()
	require.NoError(t, err, "git cannot read the release, %s. A shallow clone lacks it: run `git fetch --unshallow`.\n%s", release, output)
	run(t, tree, "tar", "-xf", archive)
	require.NoError(t, os.RemoveAll(filepath.Join(tree, peer)))
	require.NoError(t, os.CopyFS(filepath.Join(tree, peer), os.DirFS(filepath.Join(clone, peer))))
	return tree
}

func buildPeer(t *testing.T, tree string) string {
	program := filepath.Join(t.TempDir(), "peer.exe")
	run(t, tree, "go", "test", "-c", "-vet=off", "-tags=released", "-o", program, "./"+peer)
	return program
}

func command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	return cmd
}

func run(t *testing.T, dir, name string, args ...string) {
	cmd := command(dir, name, args...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "in %s: %v\n%s", dir, cmd, output)
}
