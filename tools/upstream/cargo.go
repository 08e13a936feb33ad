package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

var (
	previewVersion = regexp.MustCompile(`^\d+(\.\d+)?$`)
	wholeVersion   = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

	pins       = regexp.MustCompile(`(?m)^(nnrp-[\w-]+ = "=)([^"]+)`)
	members    = regexp.MustCompile(`(?m)^members = \[[^\]]*\]`)
	lockedPins = regexp.MustCompile(`\[\[package\]\]\s+name = "nnrp-[^"]+"\s+version = "[^"]+"\s+source = [^\[]*(\[[^\[\]]*\]\s*)?`)
)

// releaseOf spells out a version such as 4.15, which is a preview of 1.0.0.
func releaseOf(version string) (string, error) {
	version = strings.TrimPrefix(strings.TrimSpace(version), "v")
	switch {
	case previewVersion.MatchString(version):
		return "1.0.0-preview." + version, nil
	case wholeVersion.MatchString(version):
		return version, nil
	}
	return "", fmt.Errorf("%q is not a version such as 4.15 or 1.0.0-preview.4.15", version)
}

// workspace is the text of a Cargo workspace's two files.
type workspace struct{ manifest, lock []byte }

func readWorkspace(dir string) (w workspace, err error) {
	w.manifest, err = os.ReadFile(filepath.Join(dir, "Cargo.toml"))
	if err == nil {
		w.lock, err = os.ReadFile(filepath.Join(dir, "Cargo.lock"))
	}
	if err == nil && !pins.Match(w.manifest) {
		err = fmt.Errorf("%s pins no nnrp crate", filepath.Join(dir, "Cargo.toml"))
	}
	return w, err
}

func (w workspace) write(dir string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "Cargo.toml"), w.manifest, 0o644),
		os.WriteFile(filepath.Join(dir, "Cargo.lock"), w.lock, 0o644))
}

func (w workspace) release() string { return string(pins.FindSubmatch(w.manifest)[2]) }

// pinned returns the workspace with the authors' crates at a release. They leave the lock, since
// the ones that only they depend on would stay at the old release. Every other crate keeps its version.
func (w workspace) pinned(version string) workspace {
	return workspace{pins.ReplaceAll(w.manifest, []byte("${1}"+version)), lockedPins.ReplaceAll(w.lock, nil)}
}

// resolve writes the workspace to dir, and has Cargo complete its lock.
func (w workspace) resolve(dir string) error {
	if err := w.write(dir); err != nil {
		return err
	}
	if err := cargo(dir, "update", "--workspace"); err != nil {
		return fmt.Errorf("release %s is not published, or lacks a crate or a feature that %s needs: %w", w.release(), nativeDir, err)
	}
	return nil
}

// pin moves the workspace in dir to a release, or leaves it as it was.
func pin(dir, version string) error {
	before, err := readWorkspace(dir)
	if err != nil {
		return err
	}
	if err := before.pinned(version).resolve(dir); err != nil {
		return errors.Join(err, before.write(dir))
	}
	return nil
}

// buildOracle builds the oracle against a release, in a workspace of its own below native/target,
// and returns the program's path. All releases share one target folder, and so the crates that they have in common.
func buildOracle(native workspace, version string) (string, error) {
	top, err := filepath.Abs(filepath.Join(nativeDir, "target", "upstream"))
	if err != nil {
		return "", err
	}
	dir, target := filepath.Join(top, "workspace"), filepath.Join(top, "target")
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(dir, "oracle"), os.DirFS(filepath.Join(nativeDir, "oracle"))); err != nil {
		return "", err
	}
	native.manifest = members.ReplaceAll(native.manifest, []byte(`members = ["oracle"]`))
	if err := native.pinned(version).resolve(dir); err != nil {
		return "", err
	}
	if err := cargo(dir, "build", "--no-default-features", "--target-dir", target); err != nil {
		return "", fmt.Errorf("%s/oracle does not build against release %s: %w", nativeDir, version, err)
	}
	program := filepath.Join(top, "nnrp-oracle-"+version)
	return program, os.Rename(filepath.Join(target, "debug", "nnrp-oracle"), program)
}

func startOracle(native workspace, version string) (oracle *release.Oracle, program string, err error) {
	program, err = buildOracle(native, version)
	if err != nil {
		return nil, "", err
	}
	oracle, err = release.Start(program)
	if err == nil && oracle.Core.Version != version {
		oracle.Close()
		return nil, "", fmt.Errorf("the oracle came out for %s; is another `make upstream` running in this checkout?", oracle.Core.Version)
	}
	return oracle, program, err
}

func cargo(dir string, args ...string) error {
	cmd := exec.Command("cargo", append(args, "--quiet")...)
	cmd.Dir = dir
	if log, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cargo %s: %w\n%s", args[0], err, bytes.TrimSpace(log))
	}
	return nil
}
