package clientfuzz

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// How a command learns where the server is.
const (
	AddressPlaceholder = "{address}"
	PortPlaceholder    = "{port}"
	AddressVariable    = "NNRP_ADDRESS"
	PortVariable       = "NNRP_PORT"
)

const (
	// lastOrderlyStatus is below Rust's panic, a shell's report of a signal, and Windows' exceptions.
	lastOrderlyStatus = 99
	// maxOutput is how much is kept of each of a command's two outputs.
	maxOutput = 1 << 20
	// maxQuote is how many characters of that a report repeats.
	maxQuote = 200
	// pipeDelay is how long a command's children may hold its outputs open after it has ended.
	pipeDelay = 200 * time.Millisecond
)

// stackTrace finds what a runtime prints of an error that nobody caught, since many then exit with 1 or 2.
// In order: Go, Rust, Python, Java, .NET, Node.js and C's sanitizers.
var stackTrace = regexp.MustCompile(`(?m)^(?:(?:panic|fatal error): .*\n(?s:.*)^goroutine \d+ |thread .* panicked at |[ +]*(?:Exception Group )?Traceback \(most recent call last\):|` +
	`Exception in thread "|Unhandled [Ee]xception[.:] |Node\.js v\d|==\d+==ERROR: )`)

// exit is how a command ended.
type exit struct {
	state          *os.ProcessState
	stdout, stderr tail
}

// execute runs a command to its end or that of ctx, and leaves none of its processes behind.
func execute(ctx context.Context, command []string, port int) (*exit, error) {
	number := strconv.Itoa(port)
	address := "nnrp://127.0.0.1:" + number
	fill := strings.NewReplacer(AddressPlaceholder, address, PortPlaceholder, number)
	var args []string
	for _, arg := range command[1:] {
		args = append(args, fill.Replace(arg))
	}
	var e exit
	cmd := exec.CommandContext(ctx, command[0], args...)
	cmd.Env = append(os.Environ(), AddressVariable+"="+address, PortVariable+"="+number)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &e.stdout, &e.stderr, pipeDelay
	killFamily, err := startFamily(cmd)
	if err != nil {
		return nil, err
	}
	defer killFamily()
	err = cmd.Wait()
	if cmd.ProcessState == nil {
		return nil, err
	}
	e.state = cmd.ProcessState
	return &e, nil
}

// crashed counts a stack trace only if the command failed too, since one that succeeds may have logged it.
func (e *exit) crashed() bool {
	status := e.state.ExitCode() // -1 for a signal
	return status < 0 || status > lastOrderlyStatus || status != 0 && stackTrace.Match(e.stderr.data)
}

// describe gives the status, and the line of standard error that is most likely to say why.
func (e *exit) describe() string {
	text := strings.TrimSpace(string(e.stderr.data))
	line := text[strings.LastIndexByte(text, '\n')+1:]
	trace := stackTrace.FindStringIndex(text)
	if trace != nil && !strings.Contains(text[trace[0]:trace[1]], "Traceback") { // Python alone ends with the cause
		line, _, _ = strings.Cut(text[trace[0]:], "\n")
	}
	if line == "" {
		return e.state.String()
	}
	return fmt.Sprintf("%v: %.*s", e.state, maxQuote, strings.Join(strings.Fields(line), " "))
}

// tail keeps at least the last half of maxOutput bytes, of all that is written to it.
type tail struct {
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if len(t.data) > maxOutput {
		t.data = append(t.data[:0], t.data[len(t.data)-maxOutput/2:]...)
		t.cut = true
	}
	return len(p), nil
}
