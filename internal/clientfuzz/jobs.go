package clientfuzz

import (
	"cmp"
	"iter"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

// maxAhead is how many jobs may start while the one that is next to be reported is still running.
const maxAhead = 256

type job struct {
	results []fuzz.Result
	err     error
	done    chan struct{}
}

// runSideBySide tries each piece of work, and reports the results in order.
// An error stops the run, and is returned once every job that was started has ended.
func runSideBySide[W any](r *run, work iter.Seq[W], try func(W) ([]fuzz.Result, error), report func(fuzz.Result) error) (err error) {
	started := make(chan *job, maxAhead)
	go func() {
		defer close(started)
		slots := make(chan struct{}, r.Jobs)
		for piece := range work {
			slots <- struct{}{}
			if r.ctx.Err() != nil {
				return
			}
			j := &job{done: make(chan struct{})}
			started <- j
			go func() {
				j.results, j.err = try(piece)
				close(j.done)
				<-slots
			}()
		}
	}()
	for j := range started {
		<-j.done
		for i := 0; i < len(j.results) && err == nil; i++ {
			err = report(j.results[i])
		}
		err = cmp.Or(err, j.err)
		if err != nil {
			r.stop()
		}
	}
	return cmp.Or(err, r.ctx.Err())
}
