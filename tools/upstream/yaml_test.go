package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const handWritten = `# The head.

structs:
  A:
    doc: >-
      Folded
      text.
    fields:
      - &key {name: key, at: 0, doc: "The key, whole."}  # aligned
      - {name: ttl, at: 8}

  # About B.
  B:
    fields:
    - *key
    - {<<: *key, name: other}
    - name: late
      at: 16
`

func TestAnEditChangesOnlyItsOwnLines(t *testing.T) {
	fields := func(root *node, s string) *node { return root.get("structs").get(s).get("fields") }
	for name, test := range map[string]struct {
		edit    func(root *node)
		changes []string
	}{
		"a row":   {func(r *node) { fields(r, "A").named("ttl").set("at", number(4)) }, []string{"at: 8", "at: 4"}},
		"a block": {func(r *node) { fields(r, "B").named("late").set("at", number(4)) }, []string{"name: late\n      at: 16", "{name: late, at: 4}"}},
		"an alias": {
			func(r *node) { fields(r, "B").named("key").set("at", number(4)) },
			[]string{"- *key", `- {name: key, at: 4, doc: "The key, whole."}`},
		},
		"an anchor, and not its aliases": {
			func(r *node) { fields(r, "A").named("key").set("at", number(4)) },
			[]string{
				`&key {name: key, at: 0, doc: "The key, whole."}  # aligned`, `{name: key, at: 4, doc: "The key, whole."}`,
				"- *key", `- {name: key, at: 0, doc: "The key, whole."}`,
				"{<<: *key, name: other}", `{name: other, at: 0, doc: "The key, whole."}`,
			},
		},
		"text that is not plain": {
			func(r *node) { r.get("structs").set("C", block("doc", "a: b # c\nd")) },
			[]string{"at: 16\n", "at: 16\n\n  C:\n    doc: \"a: b # c\\nd\"\n"},
		},
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			text := strings.ReplaceAll(handWritten, "\n", ending)
			root, err := parse(text)
			require.NoError(t, err)
			test.edit(root)
			e := editor{files: map[string]*node{"a.yaml": root}, read: map[string]string{"a.yaml": text}}
			want := strings.ReplaceAll(strings.NewReplacer(test.changes...).Replace(handWritten), "\n", ending)
			assert.Equal(t, want, string(e.edited()["a.yaml"].Data), name)
		}
	}
}
