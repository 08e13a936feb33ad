package nnrptest_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

var handlerFault = flag.String("handler.fault", "", "the fault of FuzzFaultyHandler's handler: hang or event")

func FuzzFaultyHandler(f *testing.F) {
	if *handlerFault == "" {
		f.Skip("TestFuzzHandlerFindsFaults runs it")
	}
	nnrptest.FuzzHandler(f, nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error {
		if *handlerFault == "hang" {
			select {}
		}
		return nil
	}), nil, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) {
		if e.Header.Type == gen.MessageObjectDelta {
			panic("no deltas")
		}
	}))
}

func TestFuzzHandlerFindsFaults(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]string{
		"hang":  "has not returned 5s after it was cancelled",
		"event": "(?s)OBJECT_DELTA.*the event handler panicked: no deltas",
	} {
		output, err := exec.Command(os.Args[0], "-test.run=FuzzFaultyHandler", "-handler.fault="+fault).CombinedOutput()
		if errors.Is(err, syscall.ENOEXEC) {
			t.Skip("an emulated program cannot start itself")
		}
		require.Error(t, err)
		assert.Regexp(t, want, string(output))
	}
}

// FuzzHandlerReach checks, once the seeds have run, that every kind of body and of control reached the handler.
func FuzzHandlerReach(f *testing.F) {
	if flag.Lookup("test.fuzz").Value.String() != "" {
		f.Skip("it is about the seeds")
	}
	var mu sync.Mutex
	seen := map[string]int{}
	saw := func(what string, did bool) {
		mu.Lock()
		defer mu.Unlock()
		if did {
			seen[what]++
		}
	}
	f.Cleanup(func() {
		for _, what := range []string{"text", "tensor", "example", "deadline", "budget", "trace", "later PRIORITY_UPDATE", "later CANCEL"} {
			assert.NotZero(f, seen[what], what)
		}
	})
	nnrptest.FuzzHandler(f, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		r := op.Request()
		text, textErr := r.Text()
		_, tensorErr := r.Tensor()
		saw("text", textErr == nil && text != "mine")
		saw("tensor", tensorErr == nil)
		saw("example", text == "mine")
		saw("deadline", !r.Deadline.IsZero())
		saw("budget", r.Budget != nil)
		saw("trace", r.Trace != nil)
		if text != "mine" {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		for control, err := op.NextControl(ctx); err == nil; control, err = op.NextControl(ctx) {
			saw("later "+control.Header.Type.String(), true)
		}
		return nil
	}), []nnrp.Request{nnrp.TokenRequest("mine")})
}
