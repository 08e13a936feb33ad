package fuzz

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/tests/mutation"
)

var chosenMutants = flag.String("mutants", "", "try every mutant whose place or description matches this `pattern`, and not a sample")

const (
	sampledMutants = 20   // of those whose verdict shows
	leastFound     = 0.95 // likewise
	// serversForAll share the mutants of a long run, most of which is waiting.
	serversForAll = 6
)

// mutatedServer is our server with every mutant of package gen built in. It is started again when a mutant has crashed it.
type mutatedServer struct {
	t       *testing.T
	program string
	address string
	process *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
	stderr  strings.Builder // to be read once it has stopped
}

func (s *mutatedServer) start() {
	s.process = exec.CommandContext(s.t.Context(), s.program)
	s.stderr.Reset()
	s.process.Stderr = &s.stderr
	var err error
	s.in, err = s.process.StdinPipe()
	require.NoError(s.t, err)
	stdout, err := s.process.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, s.process.Start())
	s.out = bufio.NewReader(stdout)
	address, err := s.out.ReadString('\n')
	require.NoError(s.t, err)
	s.address = strings.TrimPrefix(strings.TrimSpace(address), "tcp://")
}

func (s *mutatedServer) stop() {
	s.in.Close()
	_ = s.process.Wait() // a mutant may have crashed it
}

// turnOn returns the messages whose verdict the mutant changes for some packet.
func (s *mutatedServer) turnOn(id int) []string {
	fmt.Fprintln(s.in, id)
	line, err := s.out.ReadString('\n')
	if err != nil {
		s.stop()
		s.start()
		fmt.Fprintln(s.in, id)
		line, err = s.out.ReadString('\n')
	}
	require.NoError(s.t, err)
	return strings.Fields(line)
}

var errFound = errors.New("a finding")

// firstFinding runs the cases of some messages, with no random ones. It returns the first finding as an error, or nil.
func firstFinding(t *testing.T, address string, messages []string) error {
	target := targetAt(address)
	target.Jobs = 4
	plan := fuzz.Plan{Only: func(c fuzz.Case) bool { return messages == nil || slices.Contains(messages, c.Message) }}
	err := fuzz.Run(t.Context(), target, plan, func(result fuzz.Result) error {
		if result.Verdict.IsFinding() {
			return fmt.Errorf("%w: %s with %s is %s: %s", errFound, result.Name(), result.Edge, result.Verdict, result.Detail)
		}
		return nil
	})
	if !errors.Is(err, errFound) && !errors.Is(err, fuzz.ErrNoConversation) { // either makes the command fail
		require.NoError(t, err)
	}
	return err
}

func TestMutantsOfOurValidatorsAreFound(t *testing.T) {
	t.Parallel()
	validators, err := mutation.Plant(t.Context(), "../../nnrp/gen", t.TempDir())
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "server")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", validators.Overlay, "-o", program, "./testdata/server").CombinedOutput()
	require.NoError(t, err, "%s", output)

	pattern := regexp.MustCompile(*chosenMutants)
	mutants := slices.DeleteFunc(slices.Clone(validators.Mutants), func(m mutation.Mutant) bool { return !pattern.MatchString(m.Place + " " + m.String()) })
	rand.New(rand.NewSource(1)).Shuffle(len(mutants), func(i, j int) { mutants[i], mutants[j] = mutants[j], mutants[i] })
	queue := make(chan mutation.Mutant, len(mutants))
	for _, m := range mutants {
		queue <- m
	}
	close(queue)

	servers, most := 1, int64(sampledMutants)
	if *chosenMutants != "" {
		servers, most = serversForAll, int64(len(mutants))
	}
	var visible, found atomic.Int64
	t.Run("servers", func(t *testing.T) {
		for i := range servers {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				server := &mutatedServer{t: t, program: program}
				server.start()
				defer server.stop()
				if err := firstFinding(t, server.address, nil); err != nil {
					server.stop()
					t.Fatalf("with no mutant: %v\n%s", err, &server.stderr)
				}
				for m := range queue {
					messages := server.turnOn(m.ID)
					if len(messages) == 0 {
						continue
					}
					if firstFinding(t, server.address, messages) != nil {
						found.Add(1)
					} else {
						t.Logf("missed, after %d tried: %s %v", visible.Load(), m.Place, m)
					}
					if visible.Add(1) == most {
						return
					}
				}
			})
		}
	})
	t.Logf("of %d mutants, %d that change a verdict were tried, and %d found", len(mutants), visible.Load(), found.Load())
	require.Positive(t, visible.Load())
	assert.GreaterOrEqual(t, float64(found.Load())/float64(visible.Load()), leastFound)
}
