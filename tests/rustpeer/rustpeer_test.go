package rustpeer

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRustClientAgainstRustServer(t *testing.T) {
	scenarios := [][]string{{"stream"}, {"cancel"}, {"late"}, {"echo", "100000"}, {"sessions"}, {"resume"}, {"controls"}}
	for _, carrier := range Carriers {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			server := StartServer(t, carrier, "--nodelay")
			for _, scenario := range scenarios {
				RunClient(t, server.Locator, server.Cert, scenario...)
			}
		})
	}
}

func assertSameMessage(t *testing.T, sent, received Event) {
	t.Helper()
	received.Kind, received.Header = Sent, nil
	assert.Equal(t, sent, received)
}

func TestServerReportsEachControlAsSent(t *testing.T) {
	server := StartServer(t, IPC, Report)
	sent := RunClient(t, server.Locator, nil, "controls")
	require.Len(t, sent, 29)
	for _, message := range sent {
		assertSameMessage(t, message, server.Await(t, Received, message.Message))
	}
	server.Await(t, Received, "SessionClose")
	assert.Empty(t, server.Events(PollFailed))
}

func TestEventsCommandReachesTheClient(t *testing.T) {
	server := StartServer(t, IPC, Report)
	received := RunClient(t, server.Locator, nil, "submit", "events")
	require.Len(t, received, 28)
	for _, message := range received[:27] {
		assertSameMessage(t, server.Await(t, Sent, ""), message)
	}
	assert.Equal(t, Hex("events"), received[27].Tail)
}

func TestCommands(t *testing.T) {
	server := StartServer(t, IPC)
	for text, want := range map[string][]string{
		"words 1ms a bc": {"PartialResult a", "PartialResult bc", "ResultPush words 1ms a bc"},
		"stream 2 1":     {"PartialResult \x01", "PartialResult \x02", "ResultPush stream 2 1"},
		"deaf 1ms":       {"PartialResult held", "PartialResult late", "ResultPush deaf 1ms"},
		"hold on":        {"ResultPush hold on"},
		"drop 6":         {"ResultDropReason dropped"},
		"drop":           {"ResultDrop "},
		"cancel":         {"Cancel sample tail", " "},
		"abort":          {"Abort sample tail", " "},
		"supersede":      {"Supersede sample tail", " "},
	} {
		var got []string
		for _, event := range RunClient(t, server.Locator, nil, "submit", text) {
			got = append(got, event.Message+" "+string(event.Tail))
		}
		assert.Equal(t, want, got, text)
	}
}

func TestKillAndRestart(t *testing.T) {
	server := StartServer(t, TLS)
	locator := server.Locator
	server.Kill()
	_, err := TryClient(t, locator, server.Cert, "stream")
	require.ErrorContains(t, err, "connect to "+locator)

	server.Restart(t)
	require.Equal(t, locator, server.Locator)
	conn, err := tls.Dial("tcp", server.Address(), server.Cert.ClientConfig())
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestBuild(t *testing.T) {
	built := Build(t,
		Request{Kind: "token", OperationID: 1, Frames: []Frame{{Payload: Hex("hello")}}},
		Request{Kind: "tensor", OperationID: 1, TileIDs: []uint16{0}, Sections: []Section{{TilePayloads: []Hex{Hex("tile")}}}},
		Request{Kind: "typed", OperationID: 1},
	)
	assert.Len(t, built[0].Metadata, 72)
	assert.Contains(t, string(built[0].Body), "hello")
	assert.Contains(t, string(built[1].Body), "tile")
	assert.Contains(t, built[2].Error, "between one and 65535 frames")
}

func TestWireCaseWithTheSuiteAsClient(t *testing.T) {
	report := StartWireCase(t, DeadlineOverTCP, StartServer(t, TCP).Locator, nil)()
	assert.Equal(t, []string{"Deadline", "Request", "ResultPush"}, report.Order())
	assert.Equal(t, json.RawMessage("151"), report.Frames[2].Detail["operation_id"])
}

func TestWireCaseWithTheSuiteAsServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	locator := "ws://" + listener.Addr().String() + "/nnrp"

	wait := StartWireCase(t, ProgressFromWebSocket, locator, nil)
	require.Eventually(t, func() bool {
		_, err := TryClient(t, locator, nil, "submit", "anything")
		return err == nil
	}, patience, patience/10000)
	assert.Equal(t, []string{"Request", "Progress", "CreditUpdate", "PartialResult"}, wait().Order())
}

func TestBenchmarksCountWhatTheyRan(t *testing.T) {
	server := StartServer(t, IPC, "--lean", "--max-in-flight", "64")
	for workload, framesPerOp := range map[string]float64{"unary": 1, "window": 1, "stream": 1000, "large": 1} {
		figures, err := run[map[string]float64](t.Context(), Built(t, peerProgram), nil,
			"--single-thread", "bench", server.Locator, workload, "--duration-ms", "1", "--warmup-ms", "0")
		require.NoError(t, err)
		assert.Positive(t, figures[0]["ops"], workload)
		assert.Equal(t, figures[0]["ops"]*framesPerOp, figures[0]["frames"], workload)
	}
}

func TestTheEngineGivesEachRequestATokenAStep(t *testing.T) {
	server := StartServer(t, IPC, "--lean", "--engine")
	for _, test := range []struct{ tokens, stepMicros, framesPerOp int }{{0, 0, 1}, {300, 0, 300}, {5, 2000, 5}} {
		figures, err := run[map[string]float64](t.Context(), Built(t, peerProgram), nil, "bench", server.Locator, "engine",
			"--connections", "3", "--in-flight", "4", "--size", "500", "--result-size", "4096", "--duration-ms", "1", "--warmup-ms", "0",
			"--partials", fmt.Sprint(test.tokens), "--step-us", fmt.Sprint(test.stepMicros))
		require.NoError(t, err)
		assert.GreaterOrEqual(t, figures[0]["ops"], 3.0*4)
		assert.Equal(t, figures[0]["ops"]*float64(test.framesPerOp), figures[0]["frames"])
		assert.GreaterOrEqual(t, figures[0]["p50_us"], float64((test.tokens-1)*test.stepMicros))
	}
}
