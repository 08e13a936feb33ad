package gen_test

import (
	"flag"
	"math/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/tests/mutation"
)

var chosenMutants = flag.String("mutants", "", "try every mutant whose place or description matches this `pattern`, and not a sample")

const (
	sampledMutants = 150
	leastKilled    = 0.99 // of the mutants that change behaviour
)

// everyFeature generates, in a module of its own, the codec package of a schema that uses the whole language.
func everyFeature(t *testing.T) (dir string) {
	// A header that a sender can get wrong, and a value with a high bit in each enum, leave fewer mutants equivalent.
	schema := gated(t).edited(t,
		"- {at: 12, reserved: 4}", "- {name: hints, at: 12, type: Finish}\n      - {at: 13, reserved: 3}",
		"client: 1}", "client: 1, guest: 0x80}", "green: 1,", "green: 1, gold: 0x8000,", "dry: 0x2", "dry: 0x2, wet: 0x80", "curdled: 1,", "curdled: 1, lost: 0x80,")
	schema["varnish.yaml"] = readFile(t, "testdata/mutants/varnish.yaml")
	files, err := gen.Generate(schema.model(t), gen.SDKModule, "codec")
	require.NoError(t, err)
	files["go.mod"], files["go.sum"] = []byte(readFile(t, "../go.mod")), []byte(readFile(t, "../go.sum"))
	dir = t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

// equivalentMutants matches the mutants that no caller could tell from the real code.
func equivalentMutants(t *testing.T) (patterns []*regexp.Regexp) {
	for line := range strings.Lines(readFile(t, "testdata/mutants/equivalent.txt")) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			patterns = append(patterns, regexp.MustCompile("^"+strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")+"$"))
		}
	}
	return patterns
}

func chooseMutants(all []mutation.Mutant) (chosen []mutation.Mutant) {
	if *chosenMutants == "" {
		for _, i := range slices.Sorted(slices.Values(rand.New(rand.NewSource(1)).Perm(len(all))[:sampledMutants])) {
			chosen = append(chosen, all[i])
		}
		return chosen
	}
	pattern := regexp.MustCompile(*chosenMutants)
	return slices.DeleteFunc(slices.Clone(all), func(m mutation.Mutant) bool { return !pattern.MatchString(m.Place + " " + m.String()) })
}

func TestGeneratedTestsKillMutants(t *testing.T) {
	t.Parallel()
	codec, err := mutation.Plant(t.Context(), everyFeature(t), t.TempDir())
	require.NoError(t, err)
	tests, err := codec.Tests(t.Context(), "^Test")
	require.NoError(t, err)
	verdicts, err := codec.Judge(t.Context(), chooseMutants(codec.Mutants), tests)
	require.NoError(t, err)

	equivalents := equivalentMutants(t)
	for _, pattern := range equivalents {
		matches := func(m mutation.Mutant) bool { return pattern.MatchString(m.String()) }
		assert.True(t, slices.ContainsFunc(codec.Mutants, matches), "no mutant matches %v", pattern)
	}
	killed, live := 0, 0
	for _, v := range verdicts {
		switch {
		case slices.ContainsFunc(equivalents, func(p *regexp.Regexp) bool { return p.MatchString(v.String()) }):
			assert.Empty(t, v.KilledBy, "listed as equivalent, yet killed: %s %v", v.Place, v.Mutant)
		case v.KilledBy != "":
			killed++
		default:
			live++
			t.Logf("survived: %s %v", v.Place, v.Mutant)
		}
	}
	t.Logf("of %d mutants, %d were tried: %d killed, %d survived, %d equivalent", len(codec.Mutants), len(verdicts), killed, live, len(verdicts)-killed-live)
	assert.GreaterOrEqual(t, float64(killed)/float64(killed+live), leastKilled)
}
