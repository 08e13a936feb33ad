package fuzz

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var everyRule = flag.Bool("every-rule", false, "try every rule, and not a sample")

func TestRustServer(t *testing.T) {
	t.Parallel()
	sample := []string{"Header", "FRAME_SUBMIT", "FLOW_UPDATE", "PING", "CANCEL", "RESULT_PUSH"}
	results := Run(t, rustpeer.StartServer(t, rustpeer.TCP).Address(), func(c fuzz.Case) bool { return *everyRule || slices.Contains(sample, c.Message) })
	assert.Equal(t, map[string]fuzz.Verdict{"FLOW_UPDATE.valid": fuzz.Refused, "PING.on_connection": fuzz.Refused}, Findings(results))
	// It refuses a bad control too, but tells only its own application.
	assert.Equal(t, fuzz.Unknown, results["CANCEL.role_assigned"].Verdict)
	assert.Equal(t, fuzz.Pass, results["FRAME_SUBMIT.operation_id_reused"].Verdict)
}

// Without these checks the server still refuses, for a reason of its own: it serves none of no profiles,
// knows no such ticket, and reads a short open as one with no profile.
var checkedTwice = []string{"CLIENT_HELLO.profile_offered", "SESSION_OPEN.resume_allowed", "SESSION_OPEN.resume_names_session", "SESSION_OPEN.size"}

// sampleStep spreads the sample over the messages.
const sampleStep = 16

func TestASwitchedOffCheckIsFound(t *testing.T) {
	t.Parallel()
	server := filepath.Join(t.TempDir(), "server")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", switchableChecks(t), "-o", server, "./testdata/server").CombinedOutput()
	require.NoError(t, err, "%s", output)

	require.Empty(t, Findings(Run(t, Start(t, exec.Command(server, "Header.no_such_rule")), nil)))
	count := 0
	for _, c := range fuzz.Cases() {
		check, ok := checkOf(c)
		if !ok {
			continue
		}
		count++
		if *everyRule || count%sampleStep == 0 {
			t.Run(c.Name(), func(t *testing.T) {
				result := Run(t, Start(t, exec.Command(server, check)), func(other fuzz.Case) bool { return other.Name() == c.Name() })[c.Name()]
				assert.Equal(t, !slices.Contains(checkedTwice, c.Name()), result.Verdict.IsFinding(), "%s: %s", result.Verdict, result.Detail)
				t.Log(result.Verdict)
			})
		}
	}
	t.Logf("%d checks", count)
}

// switchableChecks adds the checks of a size to those that package differential can switch off.
// Without one, the metadata is cut or padded to fit.
func switchableChecks(t *testing.T) string {
	overlay := differential.SwitchableChecks(t)
	path := filepath.Join(filepath.Dir(overlay), "packets.gen.go")
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	check := regexp.MustCompile(`if len\(meta\) != (\w+)Size \{\s*return wrongSize`)
	source = check.ReplaceAll(source, []byte(`if DeletedRule == "${1}.size" { meta = append(meta[:len(meta):len(meta)], make([]byte, ${1}Size)...)[:${1}Size] }; $0`))
	require.NoError(t, os.WriteFile(path, source, 0o600))
	return overlay
}

// checkOf names the generated check that refuses a case.
func checkOf(c fuzz.Case) (string, bool) {
	invalid, ok := errors.AsType[*gen.ValidationError](rawpacket.Packet(c.Packets[0]).Check())
	if !ok {
		return "", false
	}
	return invalid.Struct + "." + invalid.Rule, true
}
