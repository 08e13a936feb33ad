package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

const (
	codecDir      = "nnrp/gen"
	compareRounds = 10
)

// compareVerdicts runs tools/differential on the codecs that a schema would generate, and changes no
// file. What the two sides then disagree on is what the edit could not infer, such as a rule.
func compareVerdicts(root string, schema fs.FS, oracle string, rounds int) (report []string, agree bool, err error) {
	model, err := gen.Load(schema, schemaDir)
	if findings, ok := errors.AsType[gen.Findings](err); ok {
		return append([]string{"The edited schema has these mistakes. Mend them and run this again, to have the rules compared."}, findings...), false, nil
	} else if err != nil {
		return nil, false, err
	}
	files, err := gen.Generate(model, gen.SDKModule+"/"+codecDir, filepath.Base(codecDir))
	if err != nil {
		return nil, false, err
	}
	dir, err := os.MkdirTemp("", "nnrp-upstream")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(dir)
	overlay, err := writeOverlay(root, dir, files)
	if err != nil {
		return nil, false, err
	}
	program := filepath.Join(dir, "differential")
	if log, err := exec.Command("go", "build", "-C", root, "-overlay", overlay, "-o", program, "./tools/differential").CombinedOutput(); err != nil {
		return nil, false, fmt.Errorf("building the comparison: %w\n%s", err, log)
	}
	out, err := exec.Command(program, "-rounds", strconv.Itoa(rounds), "-oracle", oracle).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && len(out) == 0 {
		return nil, false, fmt.Errorf("comparing: %w\n%s", err, exit.Stderr)
	} else if err != nil && !failed {
		return nil, false, err
	}
	return strings.Split(string(bytes.TrimSpace(out)), "\n"), err == nil, nil
}

// writeOverlay stores the files in dir, and returns an overlay that has the go command see them as the codec package.
func writeOverlay(root, dir string, files gen.Files) (string, error) {
	old, err := filepath.Glob(filepath.Join(root, codecDir, "*.go"))
	if err != nil {
		return "", err
	}
	// gentest has a file that names particular fields, which the comparison does without.
	below, err := filepath.Glob(filepath.Join(root, codecDir, "*", "*.go"))
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for _, path := range append(old, below...) {
		replace[path] = ""
	}
	for name, text := range files {
		path := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		replace[filepath.Join(root, codecDir, name)] = path
		if err := os.WriteFile(path, text, 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
}
