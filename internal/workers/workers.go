// Package workers runs each task on a goroutine of its own, and uses those again that have just finished one.
// Starting a goroutine and growing its stack take a tenth of a short request's time.
package workers

import (
	"sync"
	"time"
)

// lifetime is how long a goroutine takes further tasks, and so the longest that one is idle.
const lifetime = 100 * time.Millisecond

// Pool never makes a task wait. Its zero value works, and any goroutine may call it.
type Pool struct {
	mu    sync.Mutex
	tasks chan Task // what the present goroutines wait on; nil if there are none
	timer *time.Timer
}

// Task is what a Pool runs.
type Task interface{ Run() }

// Go starts task.
func (p *Pool) Go(task Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.tasks <- task:
		return
	default:
	}
	if p.tasks == nil {
		p.tasks, p.timer = make(chan Task), time.AfterFunc(lifetime, p.Retire)
	}
	go work(task, p.tasks)
}

func work(task Task, tasks <-chan Task) {
	for ; task != nil; task = <-tasks {
		task.Run()
	}
}

// Retire ends the idle goroutines, and the others once their tasks return.
func (p *Pool) Retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tasks != nil {
		close(p.tasks)
		p.tasks = nil
		p.timer.Stop()
	}
}
