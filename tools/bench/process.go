package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

// patience is how much longer than planned a process may take. Only a hang reaches it.
const patience = time.Minute

// process is a client or a server. It ends when its standard input closes, if not before.
type process struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// startEnd starts the Rust peer, a Python program, or this program as a child.
func startEnd(ctx context.Context, s *settings, contender string, j job) (*process, error) {
	if isRust(j.Stack) {
		return start(exec.CommandContext(ctx, s.peer, rustArguments(j)...))
	}
	if s.profiles != "" {
		j.Profile = filepath.Join(s.profiles, strings.Join([]string{j.Carrier, j.Workload.Name, contender, j.Role}, "-")+".pprof")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	if isPython(j.Stack) {
		cmd = exec.CommandContext(ctx, s.python, pythonProgram(j))
	}
	cmd.Env = append(os.Environ(), jobVariable+"="+string(text))
	return start(cmd)
}

func start(cmd *exec.Cmd) (*process, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout)}
	cmd.Stderr = &p.stderr
	return p, cmd.Start()
}

func (p *process) line() (string, error) {
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		return "", errors.New("a process ended without an answer")
	}
	return strings.TrimSpace(line), nil
}

func (p *process) decode(into any) error {
	line, err := p.line()
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(line), into)
}

func (p *process) stop() error {
	p.stdin.Close()
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(p.stderr.Bytes()))
	}
	return nil
}

// busyCores measures how many cores the processes use, over a span in which a client that has just started is under way.
func busyCores(plan measure.Plan, processes ...*process) (float64, error) {
	var failures []error
	used := func() (total time.Duration) {
		for _, p := range processes {
			cpu, err := p.cpuTime()
			total, failures = total+cpu, append(failures, err)
		}
		return total
	}
	time.Sleep(plan.Warmup + plan.Duration/5)
	before, start := used(), time.Now()
	time.Sleep(plan.Duration * 3 / 4)
	return (used() - before).Seconds() / time.Since(start).Seconds(), errors.Join(failures...)
}

// cpuTime reads Linux's clock of a process's CPU time, which unlike its tick counts is exact.
func (p *process) cpuTime() (time.Duration, error) {
	const scheduled = 2 // as in clock_getcpuclockid(3)
	var now unix.Timespec
	err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|scheduled), &now)
	return time.Duration(now.Nano()), err
}
