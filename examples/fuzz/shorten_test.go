package shorten

import (
	"flag"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func init() { flag.BoolVar(&planted, "planted", false, "fuzz the handler with its bug") }

func FuzzShorten(f *testing.F) {
	examples := []nnrp.Request{nnrp.TokenRequest("to be or not to be")}
	nnrptest.FuzzHandler(f, nnrp.HandlerFunc(Shorten), examples)
}

func TestThePlantedBugIsFound(t *testing.T) {
	output, err := exec.Command(os.Args[0], "-test.run=FuzzShorten", "-planted").CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, `(?s)with it: BUDGET_UPDATE .*TokenBudget:0 .*integer divide by zero.*shorten\.go`, string(output))
}
