package rustpeer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Report is the flag for StartServer that makes the server report its events.
const Report = "--report"

// Kind says what an Event reports.
type Kind string

// The kinds of event.
const (
	Received     Kind = "received"      // a message that the runtime decoded
	Sent         Kind = "sent"          // a sample message that the peer sent
	Opened       Kind = "opened"        // a new session; Fields are those of its SESSION_OPEN
	Lifecycle    Kind = "lifecycle"     // an operation ended; Fields are operation_id and state
	PollFailed   Kind = "poll_failed"   // the runtime rejected a packet
	SendRefused  Kind = "send_refused"  // the runtime would not send something
	AcceptFailed Kind = "accept_failed" // a carrier's handshake failed
	Disconnected Kind = "disconnected"  // a session lost its connection
)

// Fields holds values by their snake_case names in nnrp-core. A signed value is sign-extended.
type Fields map[string]uint64

// Event is one thing that a Rust peer saw or did.
type Event struct {
	Kind      Kind
	SessionID uint32 `json:"session_id"`
	Message   string // nnrp-core's name for the message type, such as "PartialResult"
	Code      uint8  // the message type on the wire
	Header    Fields // flags, session_id, frame_id, view_id, route_id and trace_id, if Received
	Fields    Fields
	Tail      Hex
	Error     string
}

// Server is a running Rust server.
type Server struct {
	Locator string // such as tcp://127.0.0.1:40000, unix:///tmp/x/peer.sock or ws://127.0.0.1:40000/nnrp
	Cert    *Cert  // nil on a plain carrier

	flags []string
	stop  func()

	mu      sync.Mutex
	events  []Event
	awaited map[int]bool
	grew    chan struct{}
}

// StartServer starts a server on loopback that stops with the test.
// Flags are those of `nnrp-peer serve`, such as Report or "--max-in-flight", "64".
func StartServer(t testing.TB, carrier Carrier, flags ...string) *Server {
	t.Helper()
	s := &Server{Locator: carrier.ListenLocator(t), awaited: map[int]bool{}, grew: make(chan struct{})}
	if carrier.Secure() {
		s.Cert = NewCert(t)
	}
	s.flags = append(s.Cert.flags(), flags...)
	s.start(t)
	return s
}

// Address returns the server's host and port, or its socket's path.
func (s *Server) Address() string {
	locator, _ := url.Parse(s.Locator)
	if locator.Host == "" {
		return locator.Path
	}
	return locator.Host
}

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() { s.stop() }

// Restart kills the server if it runs, and starts a new one at the same address.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	s.start(t)
}

func (s *Server) start(t testing.TB) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(Built(t, peerProgram), append([]string{"serve", s.Locator}, s.flags...)...)
	cmd.Stderr = &stderr
	// The server exits when this pipe closes, so it cannot outlive a test binary that dies.
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	stdout := bufio.NewReader(pipe)
	locator, err := stdout.ReadString('\n')
	if err != nil {
		exit := cmd.Wait()
		t.Fatalf("the Rust server did not start: %v: %s", exit, &stderr)
	}
	s.Locator = strings.TrimSpace(locator)

	var collecting sync.WaitGroup
	collecting.Go(func() { s.collect(json.NewDecoder(stdout)) })
	s.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		collecting.Wait()
		_ = cmd.Wait()
		if stderr.Len() > 0 {
			t.Errorf("the Rust server failed: %s", &stderr)
		}
	})
	t.Cleanup(s.stop)
}

func (s *Server) collect(lines *json.Decoder) {
	for {
		var event Event
		if lines.Decode(&event) != nil {
			return
		}
		s.mu.Lock()
		s.events = append(s.events, event)
		close(s.grew)
		s.grew = make(chan struct{})
		s.mu.Unlock()
	}
}

// Events returns the events of the given kind that have been reported so far, in order.
func (s *Server) Events(kind Kind) []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e Event) bool { return e.Kind != kind })
}

// Await waits for the first event of the given kind and message name that no earlier call returned.
// An empty name matches any event of that kind.
func (s *Server) Await(t testing.TB, kind Kind, message string) Event {
	t.Helper()
	require.Contains(t, s.flags, Report, "the server was started without reporting")
	timeout := time.After(patience)
	for {
		event, grew := s.take(kind, message)
		if grew == nil {
			return event
		}
		select {
		case <-grew:
		case <-timeout:
			t.Fatalf("the Rust server reported no %s %s; its failed polls: %v", kind, message, s.Events(PollFailed))
		}
	}
}

// take returns a matching event, or else a channel that closes when there are more to look at.
func (s *Server) take(kind Kind, message string) (Event, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, event := range s.events {
		if event.Kind == kind && (message == "" || event.Message == message) && !s.awaited[i] {
			s.awaited[i] = true
			return event, nil
		}
	}
	return Event{}, s.grew
}
