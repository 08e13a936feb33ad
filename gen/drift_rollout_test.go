package gen_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

var rolloutEdits = flag.Int("rollouts", len(wireEdits), "how many random edits of the SDK's schema to try between an old peer and a new one")

// verdictsPerBuild is how many edits share one build. No two of them touch the same message.
const verdictsPerBuild = 40

// verdict is an edit with what diff said of it, as testdata/drift reads it.
type verdict struct {
	Name    string
	Codes   [2][]int // of the messages that it touches, before and after
	Changes string
	Order   gen.Order
	Needs   string // the capability that a sender must ask for first
}

// TestVerdictsHoldBetweenOldAndNewPeers builds the SDK before and after random edits, and pairs each client with the
// other's server. What diff allows must arrive as it was meant. What it forbids must be seen to fail, and a refusal
// must be told to the sender and cost no other operation.
func TestVerdictsHoldBetweenOldAndNewPeers(t *testing.T) {
	t.Parallel()
	original, named := withSpecimens(t), runtimeWords(t)
	build := func(t *testing.T, s source) builtProbe {
		files, err := gen.GenerateSDK(s.model(t), os.DirFS(".."))
		require.NoError(t, err)
		return buildProbe(t, s, files)
	}
	old, r, tally := build(t, original), rand.New(rand.NewSource(*schemaSeed)), map[gen.Order]int{}
	for done := 0; done < *rolloutEdits; done += verdictsPerBuild {
		t.Run(fmt.Sprint("from edit ", done), func(t *testing.T) {
			revised, verdicts := reviseApart(t, r, original, named, min(verdictsPerBuild, *rolloutEdits-done))
			for _, v := range verdicts {
				tally[v.Order]++
			}
			revision := build(t, revised)
			plan, err := json.Marshal(object{"Probes": []builtProbe{old, revision}, "Edits": verdicts})
			require.NoError(t, err)
			file := filepath.Join(t.TempDir(), "plan.json")
			require.NoError(t, os.WriteFile(file, plan, 0o600))
			output, err := revision.run("-test.run=^TestPairs$", "PLAN="+file)
			assert.NoError(t, err, "%s", output)
		})
	}
	t.Log("verdicts tried:", tally)
}

// reviseApart makes edits that touch different messages, so that each can be judged as if it were alone.
func reviseApart(t *testing.T, r *rand.Rand, original source, named map[string]bool, count int) (source, []verdict) {
	current, model := original, original.model(t)
	first, taken := newRevision(t, r, original, 0), map[string]bool{}
	var verdicts []verdict
	var all []gen.Change
	// Each kind of edit has its turn, so that a short run has them all.
	kinds, turn := slices.Sorted(maps.Keys(wireEdits)), r.Intn(len(wireEdits))
	for invalid := 0; len(verdicts) < count; {
		kind := kinds[turn%len(kinds)]
		v := &wireRevision{revision: newRevision(t, r, current, 1000+10*len(verdicts)), named: named, taken: taken, retired: first.codes()}
		touched := v.apply(wireEdits[kind])
		if touched == nil { // earlier edits took all that it fits
			turn++
			continue
		}
		edited := v.over(t, current)
		next, err := edited.load()
		if err != nil {
			invalid++
			require.Less(t, invalid, 20, "no way to %s is valid: %v", kind, err)
			continue
		}
		turn, invalid = turn+1, 0
		changes := gen.Diff(model, next)
		require.NotEmpty(t, changes, kind)
		said := verdict{Name: kind + " in " + strings.Join(touched, " and "), Order: gen.Rollout(changes)}
		for _, c := range changes {
			said.Changes += fmt.Sprintln(c)
			said.Needs = cmp.Or(c.Needs, said.Needs)
		}
		for _, name := range touched {
			taken[name] = true
			for i, side := range []*revision{first, v.revision} {
				if m := side.all("messages")[name]; m != nil {
					said.Codes[i] = append(said.Codes[i], integer(m["code"]))
				}
			}
		}
		current, model, verdicts, all = edited, next, append(verdicts, said), append(all, changes...)
	}
	assert.Equal(t, gen.Rollout(all), gen.Rollout(gen.Diff(original.model(t), model)), "the order of all the edits together")
	return current, verdicts
}

// runtimeWords returns the words of the hand-written runtime in lower case. An edit of what it names might not compile.
func runtimeWords(t *testing.T) map[string]bool {
	words := map[string]bool{}
	for _, pattern := range []string{"../nnrp/*.go", "../nnrp/nnrptest/*.go", "../internal/*/*.go", "testdata/drift/*.go"} {
		names, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, name := range names {
			isOwnTest := strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "testdata")
			if isOwnTest || strings.HasSuffix(name, ".gen.go") {
				continue
			}
			for _, word := range exportedName.FindAllString(readFile(t, name), -1) {
				words[strings.ToLower(word)] = true
			}
		}
	}
	return words
}
