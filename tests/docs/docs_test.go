package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("../..")

// filesEnding returns the contents of the repository's files with a suffix, by path.
func filesEnding(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "target", "testdata", "bin"}, entry.Name()):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			data, err := fs.ReadFile(repository, name)
			files[name] = string(data)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, files)
	return files
}

// unindented drops blank lines and the differences that gofmt's alignment makes.
func unindented(code string) string {
	var lines []string
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func TestGoBlocksAreCutFromCompiledCode(t *testing.T) {
	var sources []string
	for _, source := range filesEnding(t, ".go") {
		sources = append(sources, unindented(source))
	}
	blocks := 0
	for name, page := range filesEnding(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			blocks++
			code := unindented(block[1])
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) }) {
				t.Errorf("%s has a block that is in no Go file:\n%s", name, block[1])
			}
		}
	}
	require.NotZero(t, blocks)
}

func TestLinksAndMakeTargetsExist(t *testing.T) {
	makefile := filesEnding(t, "Makefile")["Makefile"]
	pages := filesEnding(t, ".md")
	for name, page := range pages {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[)#]`).FindAllStringSubmatch(prose, -1) {
			if _, err := fs.Stat(repository, path.Join(path.Dir(name), link[1])); err != nil {
				t.Errorf("%s links to %s: %v", name, link[1], err)
			}
		}
		for _, command := range regexp.MustCompile("(?m)(?:^|`)make ([a-z][a-z-]*)").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(makefile, "\n"+command[1]+":") {
				t.Errorf("%s names `make %s`, which is no target", name, command[1])
			}
		}
		if path.Dir(name) == "docs" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("README.md does not list %s", name)
		}
	}
}
