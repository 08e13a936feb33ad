package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// enterBrokenRevision leaves a schema in old, and in schema one that only clients may take first, with two breaks.
func enterBrokenRevision(t *testing.T) {
	enterSmallModule(t)
	require.NoError(t, os.CopyFS("old", os.DirFS("schema")))
	edit(t, "old/paint.yaml", "  Stop:\n", "  Rinse: {doc: Rinses., code: 3, family: control, from: [client]}\n  Stop:\n")
	edit(t, "schema/paint.yaml", "name: tilt", "name: lean")
	edit(t, "schema/paint.yaml", "doc: Stops.", "doc: Halts.")
}

func TestDiffEndsWithTheRollout(t *testing.T) {
	enterBrokenRevision(t)
	var output strings.Builder
	require.Equal(t, 0, run([]string{"diff", "--waive", "* *", "old"}, &output, &output))
	assert.True(t, strings.HasSuffix(output.String(), "because of:\n  Rinse: removed\nRollout: clients first\n"), output.String())

	stdout, _ := nnrpgen(t, 1, "diff", "--json", "--waive", "message-removed Rinse", "old")
	var changes []struct {
		Subject, Order, Rollout string
		Waived                  bool
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &changes))
	require.Len(t, changes, 3)
	for _, c := range changes {
		assert.Equal(t, "clients first", c.Rollout)
		assert.Equal(t, c.Subject == "Rinse", c.Order == "clients first")
		assert.Equal(t, c.Subject == "Rinse", c.Waived)
	}
}

func TestWaivers(t *testing.T) {
	enterBrokenRevision(t)
	write(t, "waivers", "# Meant.\r\nmessage-removed Rinse nobody sent it\r\n\r\ndoc-changed Stop\r\n")
	stdout, stderr := nnrpgen(t, 1, "diff", "--waivers", "waivers", "old")
	assert.Contains(t, stdout, "Rinse: removed [message-removed] (waived)\n")
	assert.Contains(t, stderr, `waivers:4: the waiver "doc-changed Stop" matches no break`)
	assert.Contains(t, stderr, "1 breaking change")

	_, stderr = nnrpgen(t, 1, "diff", "--waivers", "waivers", "--waive", "field-removed Brush.*", "old")
	assert.Contains(t, stderr, `--waive: the waiver "field-removed Brush.*" matches no break`)
	nnrpgen(t, 0, "diff", "--waivers", "waivers", "--waive", "field-renamed Brush.*", "old")

	for want, args := range map[string][]string{
		"a rule id and a subject": {"--waive", "Rinse"},
		"not a valid pattern":     {"--waive", "field-renamed Brush.["},
		"cannot be read":          {"--waivers", "absent"},
	} {
		_, stderr := nnrpgen(t, 2, append([]string{"diff", "old"}, args...)...)
		assert.Contains(t, stderr, want)
	}
}
