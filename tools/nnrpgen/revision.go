package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

// loadRevision reads the schema that a checkout of the revision would have in the place of dir. It has git check the
// files out, through an index of its own, so that links, filters and attributes work as they do in a checkout.
func loadRevision(revision, dir string) (*gen.Model, error) {
	scratch, err := os.MkdirTemp("", "nnrpgen")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	g := git{dir: dir, env: gitEnvironment(filepath.Join(scratch, "index"))}
	folder, err := g.checkOut(revision, filepath.Join(scratch, "tree"))
	if err != nil {
		return nil, fmt.Errorf("%s is not a folder, and git cannot read %s at that revision: %w", revision, dir, err)
	}
	if _, err := os.Stat(folder); err != nil {
		return nil, fmt.Errorf("there is no schema in %s at the revision %s", dir, revision)
	}
	return gen.Load(os.DirFS(folder), revision+":"+dir)
}

// gitEnvironment returns the environment for git run from another folder. In a hook, git sets GIT_DIR without
// GIT_WORK_TREE, which would make that folder pass for the top of the repository.
func gitEnvironment(index string) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "GIT_DIR=") || strings.HasPrefix(pair, "GIT_WORK_TREE=")
	})
	if os.Getenv("GIT_DIR") != "" && os.Getenv("GIT_WORK_TREE") != "" {
		for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE"} {
			absolute, _ := filepath.Abs(os.Getenv(name))
			env = append(env, name+"="+absolute)
		}
	}
	return append(env, "GIT_INDEX_FILE="+index)
}

type git struct {
	dir string
	env []string
}

func (g *git) run(input []string, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.Command("git", append([]string{"-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = g.dir, g.env, &complaint
	cmd.Stdin = strings.NewReader(strings.Join(input, "\x00"))
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s (%w)", strings.TrimSpace(complaint.String()), err)
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

// checkOut writes what the schema may need of a revision under root, and returns the schema's folder there.
func (g *git) checkOut(revision, root string) (folder string, err error) {
	link := ""
	if info, err := os.Lstat(filepath.Clean(g.dir)); err == nil && info.Mode()&os.ModeSymlink != 0 {
		g.dir, link = filepath.Dir(filepath.Clean(g.dir)), filepath.Base(g.dir) // it may have led elsewhere then
	}
	place, err := g.run(nil, "rev-parse", "--show-toplevel", "--show-prefix")
	if err != nil {
		return "", err
	}
	top, prefix, _ := strings.Cut(place, "\n")
	g.dir = top
	if _, err := g.run(nil, "read-tree", "--end-of-options", revision); err != nil {
		return "", err
	}
	listing, err := g.run(nil, "ls-files", "-z", "--stage")
	if err != nil {
		return "", err
	}
	var links, files []string
	for entry := range strings.SplitSeq(listing, "\x00") {
		if about, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(about, "120000") {
			links = append(links, name)
		} else if strings.HasPrefix(about, "100") {
			files = append(files, name)
		}
	}
	write := []string{"checkout-index", "-z", "--stdin", "--prefix=" + filepath.ToSlash(root) + "/"}
	if _, err := g.run(links, write...); err != nil {
		return "", err
	}
	linked := map[string]bool{}
	for _, name := range links {
		target, _ := os.Readlink(filepath.Join(root, name))
		linked[filepath.Base(target)] = true
	}
	isUnused := func(name string) bool { return !gen.IsSchemaFile(path.Base(name)) && !linked[path.Base(name)] }
	files = slices.DeleteFunc(files, isUnused)
	_, err = g.run(files, write...)
	return filepath.Join(root, prefix, link), err
}
