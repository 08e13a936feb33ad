package gen

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Files holds generated files by their paths, which have slashes and are relative to a root.
type Files map[string][]byte

// Drift is the way a file on disk differs from what would be generated.
type Drift string

// The kinds of Drift.
const (
	Missing  Drift = "missing"
	Stale    Drift = "stale"
	Orphaned Drift = "orphaned" // it was generated once and no longer is
)

// Difference is a file that is not as it would be generated.
type Difference struct {
	Path  string
	Drift Drift
}

// generatedSuffixes are the endings of the names that a generated file may have, when it is looked for as an orphan.
// A backup or a copy under another name is the user's.
var generatedSuffixes = []string{".gen.go", "_gen_test.go", ".gen.h", ".gen.c", ".gen.rs"}

// IsGenerated reports whether nnrpgen wrote a file with this content.
func IsGenerated(content []byte) bool {
	first, _, _ := bytes.Cut(content, []byte("\n"))
	return bytes.Contains(first, []byte(marker))
}

// Compare lists how the files under root differ from these, and changes nothing.
// It is an error for a file that was not generated to be in the place of one of them.
func (files Files) Compare(root string) ([]Difference, error) {
	var differences []Difference
	folders := map[string]bool{}
	for _, name := range keysOf(files) {
		folders[path.Dir(name)] = true
		switch current, err := os.ReadFile(filepath.Join(root, name)); {
		case errors.Is(err, fs.ErrNotExist):
			differences = append(differences, Difference{name, Missing})
		case err != nil:
			return nil, err
		case len(current) > 0 && !IsGenerated(current):
			return nil, fmt.Errorf("%s is in the way: its first line does not say %q; move it or delete it", filepath.Join(root, name), marker)
		case !bytes.Equal(bytes.ReplaceAll(current, []byte("\r\n"), []byte("\n")), files[name]): // git may check out CRLF
			differences = append(differences, Difference{name, Stale})
		}
	}
	for _, folder := range keysOf(folders) {
		orphans, err := files.orphansIn(root, folder)
		if err != nil {
			return nil, err
		}
		differences = append(differences, orphans...)
	}
	return differences, nil
}

func (files Files) orphansIn(root, folder string) (orphans []Difference, err error) {
	listing, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range listing {
		name := path.Join(folder, file.Name())
		suspect := slices.ContainsFunc(generatedSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		if files[name] != nil || !suspect || !file.Type().IsRegular() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return nil, err
		}
		if IsGenerated(content) {
			orphans = append(orphans, Difference{name, Orphaned})
		}
	}
	return orphans, nil
}

// Write makes the files under root equal to these, and returns what differed. It leaves equal files untouched.
// Everything is written beside its place before anything is moved into it, so a failed write changes no file.
func (files Files) Write(root string) ([]Difference, error) {
	differences, err := files.Compare(root)
	if err != nil {
		return nil, err
	}
	staged := map[string]string{}
	defer func() {
		for _, temporary := range staged {
			_ = os.Remove(temporary) // only those left by a failure are still there
		}
	}()
	for _, d := range differences {
		if d.Drift == Orphaned {
			continue
		}
		folder, name := filepath.Split(filepath.Join(root, d.Path))
		staged[d.Path] = filepath.Join(folder, fmt.Sprintf(".%s.%d.tmp", name, os.Getpid()))
		if err := os.MkdirAll(filepath.Clean(folder), 0o777); err != nil {
			return nil, err
		}
		if err := os.WriteFile(staged[d.Path], files[d.Path], 0o666); err != nil {
			return nil, err
		}
	}
	for _, d := range differences {
		if d.Drift == Orphaned {
			err = errors.Join(err, os.Remove(filepath.Join(root, d.Path)))
		} else {
			err = errors.Join(err, os.Rename(staged[d.Path], filepath.Join(root, d.Path)))
		}
	}
	return differences, err
}
