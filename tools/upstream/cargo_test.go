package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestVersionsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"3": "1.0.0-preview.3", "4.15 ": "1.0.0-preview.4.15", "v1.0.0-preview.4.15": "1.0.0-preview.4.15", "1.0.0": "1.0.0",
		"latest": "", "../4.15": "", `4.15"`: "",
	} {
		got, err := releaseOf(typed)
		assert.Equal(t, want, got)
		assert.Equal(t, want == "", err != nil, typed)
	}
}

func TestPinningMovesTheAuthorsCratesAndNoOthers(t *testing.T) {
	before, err := readWorkspace(filepath.Join(rustpeer.Root(), nativeDir))
	require.NoError(t, err)
	require.Equal(t, gen.Release, before.release(), "schema/ and native/ must describe one release")

	after := before.pinned("2.0.0")
	assert.Equal(t, strings.ReplaceAll(string(before.manifest), gen.Release, "2.0.0"), string(after.manifest))
	assert.NotContains(t, string(after.lock), gen.Release)
	count := func(lock []byte, text string) int { return strings.Count(string(lock), text) }
	for _, key := range []string{"[[package]]\n", "\nchecksum = "} {
		assert.Equal(t, count(before.lock, key)-count(before.lock, gen.Release), count(after.lock, key))
	}
}
