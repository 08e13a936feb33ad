package mutation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The environment of a program that was built with mutants.
const (
	activeEnv  = "MUTANT"         // the id of the mutant to turn on
	reachedEnv = "MUTANT_REACHED" // a file, to which it appends the id of each mutant whose code it runs
)

// Probe is a command that succeeds unless it notices a fault. It must pass its environment on to the mutated program.
type Probe struct {
	Name    string
	Command []string
}

// Verdict is what became of a mutant.
type Verdict struct {
	Mutant
	Reached  bool   // some probe runs its code
	KilledBy string // the probe that failed or hung, or "" if it survived
}

// Tests builds the package's tests with the mutants, and returns a probe for each test whose name matches the pattern.
func (p *Package) Tests(ctx context.Context, pattern string) (probes []Probe, err error) {
	program := filepath.Join(p.scratch, "tests.exe")
	if _, err := goCommand(ctx, p.dir, "test", "-c", "-vet=off", "-overlay", p.Overlay, "-o", program, "."); err != nil {
		return nil, err
	}
	names, err := exec.CommandContext(ctx, program, "-test.list", pattern).Output()
	for name := range strings.FieldsSeq(string(names)) {
		probes = append(probes, Probe{name, []string{program, "-test.failfast", "-test.run", "^" + name + "$"}})
	}
	return probes, err
}

// trial is a probe with what it did when no mutant was on.
type trial struct {
	Probe
	took    time.Duration
	reaches map[int]bool
}

// patience is how long a probe may take before it counts as hung. It allows for a busy machine.
func (t *trial) patience() time.Duration { return 30*time.Second + 20*t.took }

func (p *Package) command(ctx context.Context, probe Probe, setting string) *exec.Cmd {
	command := exec.CommandContext(ctx, probe.Command[0], probe.Command[1:]...)
	command.Dir, command.Env = p.dir, append(os.Environ(), setting)
	return command
}

func (p *Package) rehearse(ctx context.Context, probe Probe) (*trial, error) {
	log := filepath.Join(p.scratch, "reached.txt")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		return nil, err
	}
	start := time.Now()
	if output, err := p.command(ctx, probe, reachedEnv+"="+log).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s fails with no mutant: %w\n%s", probe.Name, err, output)
	}
	t := &trial{probe, time.Since(start), map[int]bool{}}
	ids, err := os.ReadFile(log)
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(string(ids)) {
		id, err := strconv.Atoi(word)
		if err != nil {
			return nil, err
		}
		t.reaches[id] = true
	}
	return t, nil
}

// Judge returns a verdict for each of the mutants. Every probe must pass when none is on.
func (p *Package) Judge(ctx context.Context, mutants []Mutant, probes []Probe) ([]Verdict, error) {
	var trials []*trial
	for _, probe := range probes {
		t, err := p.rehearse(ctx, probe)
		if err != nil {
			return nil, err
		}
		trials = append(trials, t)
	}
	slices.SortFunc(trials, func(a, b *trial) int { return cmp.Compare(a.took, b.took) })

	verdicts, queue := make([]Verdict, len(mutants)), make(chan int, len(mutants))
	for i, m := range mutants {
		verdicts[i].Mutant = m
		queue <- i
	}
	close(queue)
	var workers sync.WaitGroup
	failures := make([]error, runtime.GOMAXPROCS(0))
	for worker := range failures {
		workers.Go(func() {
			order := slices.Clone(trials)
			for i := range queue {
				failures[worker] = p.try(ctx, &verdicts[i], order)
				if failures[worker] != nil {
					return
				}
			}
		})
	}
	workers.Wait()
	return verdicts, errors.Join(failures...)
}

// try runs the trials that reach a mutant until one fails. That one moves to the front, as it is likely to kill the next too.
func (p *Package) try(ctx context.Context, v *Verdict, order []*trial) error {
	for i, t := range order {
		if !t.reaches[v.ID] {
			continue
		}
		v.Reached = true
		limited, cancel := context.WithTimeout(ctx, t.patience())
		err := p.command(limited, t.Probe, fmt.Sprint(activeEnv, "=", v.ID)).Run()
		cancel()
		if err == nil {
			continue
		}
		if _, ran := errors.AsType[*exec.ExitError](err); !ran || ctx.Err() != nil {
			return fmt.Errorf("running %s: %w", t.Name, cmp.Or(ctx.Err(), err))
		}
		v.KilledBy = t.Name
		copy(order[1:], order[:i])
		order[0] = t
		return nil
	}
	return nil
}
