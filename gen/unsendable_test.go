package gen_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestARuleThatTheRuntimeBreaksNeverHangs gives each message a rule against one view. That view becomes a variable of
// the generated package, so that one build can try the messages in turn.
func TestARuleThatTheRuntimeBreaksNeverHangs(t *testing.T) {
	t.Parallel()
	const unusedView = 0x7357
	v := newRevision(t, nil, whole(t), 0)
	for name, m := range v.all("messages") {
		v.files["common.yaml"]["constants"].(object)["BadViewOf"+name] = object{"value": unusedView, "doc": "The view."}
		rules, _ := m["rules"].([]any)
		m["rules"] = append(rules, object{"id": "good_view", "require": "header.view_id != BadViewOf" + name, "broken_by": object{"header.view_id": unusedView}})
	}
	edited := v.over(t, whole(t))
	files := edited.generate(t)
	const constants = "nnrp/gen/common_types.gen.go"
	files[constants] = regexp.MustCompile(`const (BadViewOf\w+)`).ReplaceAll(files[constants], []byte("var $1 uint16"))
	files["gen/testdata/drift/unsendable_test.go"] = []byte(readFile(t, "testdata/unsendable/unsendable_test.go"))
	output, err := probe(t, edited, files)
	require.NoError(t, err, "%s", output)
}
