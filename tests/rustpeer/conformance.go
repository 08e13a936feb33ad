package rustpeer

import (
	"encoding/json"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// WireCase is a live scenario of the nnrp-conformance crate.
type WireCase string

// The live scenarios. In the last two the suite is the server, and the target dials it.
const (
	CancelOverTCP         WireCase = "wire.control.cancel-abort.client"
	CancelOverIPC         WireCase = "wire.control.cancel-abort.ipc-client"
	DeadlineOverTCP       WireCase = "wire.control.deadline-before-submit.client"
	CapabilityOverQUIC    WireCase = "wire.control.capability-route-cache.client"
	PriorityProxyOverQUIC WireCase = "wire.control.priority-deadline.proxy"
	ProgressFromTCP       WireCase = "wire.control.progress-backpressure.server"
	ProgressFromWebSocket WireCase = "wire.control.progress-backpressure.websocket-server"
)

// WireReport is the suite's account of a scenario that passed. Names are those of the crate's enums.
type WireReport struct {
	Scenario     WireCase
	Mode         string
	Transport    string
	Terminal     string // Success, Cancelled or Dropped
	Frames       []WireFrame
	DropReason   Fields `json:"drop_reason"`
	TraceContext Fields `json:"trace_context"`
	CacheMiss    Fields `json:"cache_miss"`
}

// WireFrame is a frame that the suite sent or received.
type WireFrame struct {
	Direction string
	Frame     string
	Detail    map[string]json.RawMessage
}

// Order returns the names of the observed frames, in order.
func (r WireReport) Order() []string {
	names := make([]string, len(r.Frames))
	for i, frame := range r.Frames {
		names[i] = frame.Frame
	}
	return names
}

// StartWireCase starts a scenario and returns a function that waits for its report, failing the test if
// the scenario failed. Where the suite is the server, it listens at the locator, which needs a real port,
// and gives no sign of being ready: dial until it answers.
func StartWireCase(t testing.TB, scenario WireCase, locator string, cert *Cert) (wait func() WireReport) {
	t.Helper()
	program := Built(t, "nnrp-wire-cases")
	args := append([]string{string(scenario), locator}, cert.flags()...)
	var (
		running sync.WaitGroup
		reports []WireReport
		err     error
	)
	running.Go(func() { reports, err = run[WireReport](t.Context(), program, nil, args...) })
	t.Cleanup(running.Wait)
	return func() WireReport {
		t.Helper()
		running.Wait()
		require.NoError(t, err)
		require.Len(t, reports, 1)
		return reports[0]
	}
}
