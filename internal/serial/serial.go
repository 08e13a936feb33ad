// Package serial runs functions in order, off the caller's goroutine.
package serial

import "sync"

// Queue runs one task at a time. It has a goroutine only while it has tasks.
// A server's reader adds to it, so that the application's functions never hold up the reading.
type Queue struct {
	mu      sync.Mutex
	tasks   []task
	weight  int
	running bool
	below   int
	lighter chan struct{}
}

type task struct {
	run    func()
	weight int
}

// Add queues run, and returns the weight of all that is not yet done.
func (q *Queue) Add(weight int, run func()) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tasks = append(q.tasks, task{run, weight})
	q.weight += weight
	if !q.running {
		q.running = true
		go q.work()
	}
	return q.weight
}

// Idle tells whether every task is done.
func (q *Queue) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.running
}

// Below is closed once the weight is no more than weight. It serves one waiter at a time.
func (q *Queue) Below(weight int) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	lighter := make(chan struct{})
	q.below, q.lighter = weight, lighter
	q.notify()
	return lighter
}

func (q *Queue) notify() {
	if q.lighter != nil && q.weight <= q.below {
		close(q.lighter)
		q.lighter = nil
	}
}

func (q *Queue) work() {
	var current task
	more := true
	defer func() {
		if more { // a task called runtime.Goexit
			q.mu.Lock()
			q.weight -= current.weight
			q.mu.Unlock()
			go q.work()
		}
	}()
	for current, more = q.next(0); more; current, more = q.next(current.weight) {
		current.run()
	}
}

// next counts a task of the given weight as done, and takes the following one.
func (q *Queue) next(done int) (next task, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.weight -= done
	q.notify()
	if len(q.tasks) == 0 {
		q.tasks, q.running = nil, false
		return task{}, false
	}
	next, q.tasks[0], q.tasks = q.tasks[0], task{}, q.tasks[1:]
	return next, true
}

// Flushed is closed once the tasks queued so far are done.
func (q *Queue) Flushed() <-chan struct{} {
	flushed := make(chan struct{})
	q.Add(0, func() { close(flushed) })
	return flushed
}
