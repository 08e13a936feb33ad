package gen_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/schema"
)

// source is a schema's text by file name.
type source map[string]string

func readSource(t testing.TB, fsys fs.FS) source {
	t.Helper()
	names, err := fs.Glob(fsys, "*.yaml")
	require.NoError(t, err)
	s := source{}
	for _, name := range names {
		data, err := fs.ReadFile(fsys, name)
		require.NoError(t, err)
		s[name] = string(data)
	}
	return s
}

func small(t testing.TB) source { return readSource(t, os.DirFS("testdata/small")) }

func whole(t testing.TB) source { return readSource(t, schema.Files) }

func (s source) fs() fs.FS {
	files := fstest.MapFS{}
	for name, text := range s {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func (s source) load() (*gen.Model, error) { return gen.Load(s.fs(), "") }

func (s source) model(t testing.TB) *gen.Model {
	t.Helper()
	m, err := s.load()
	require.NoError(t, err)
	return m
}

func (s source) generate(t testing.TB) gen.Files {
	t.Helper()
	files, err := gen.GenerateSDK(s.model(t), fstest.MapFS{})
	require.NoError(t, err)
	return files
}

func (s source) findings(t testing.TB) (findings gen.Findings) {
	t.Helper()
	_, err := s.load()
	require.ErrorAs(t, err, &findings)
	return findings
}

// edited applies pairs of old and new text. Each old text must occur exactly once in the schema.
func (s source) edited(t testing.TB, pairs ...string) source {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		found := 0
		s = s.each(func(text string) string {
			found += strings.Count(text, pairs[i])
			return strings.ReplaceAll(text, pairs[i], pairs[i+1])
		})
		require.Equal(t, 1, found, "occurrences of %q", pairs[i])
	}
	return s
}

func (s source) each(change func(string) string) source {
	changed := source{}
	for name, text := range s {
		changed[name] = change(text)
	}
	return changed
}

// decoded returns a file as plain data, with its anchors expanded and its order kept.
func decoded(t testing.TB, text string) (data yaml.MapSlice) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalWithOptions([]byte(text), &data, yaml.UseOrderedMap()))
	return data
}

func encoded(t testing.TB, data any, options ...yaml.EncodeOption) string {
	t.Helper()
	text, err := yaml.MarshalWithOptions(data, options...)
	require.NoError(t, err)
	return string(text)
}

func readFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(data)
}
