package fuzz

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Most of a run is waiting, so cases are first tried side by side, a batch at a time. That only gathers reactions.
// One that the crowd may have caused is thrown away, and a finding is believed only once it has come again alone.

// DefaultJobs is how many cases run side by side, if the server has room for them.
const DefaultJobs = 32

const (
	// batchSize is how many cases run between two checks of the server's health.
	batchSize = 256
	// stagger is how long a case has the server to itself. So few overlap on a quick server, and a crash has few suspects.
	stagger = 2 * time.Millisecond
)

// measureRoom finds how many cases the server has room for, by opening sessions until it refuses one.
// It counts two for each case, since a server frees what a case held a little after its end.
func (r *run) measureRoom(jobs int) int {
	var talks []*talk
	hasRoom := true
	for hasRoom && len(talks) < 2*jobs {
		t, err := r.connect()
		if err != nil {
			break
		}
		talks = append(talks, t)
		hasRoom = t.reach(AfterOpen) == nil
	}
	opened := len(slices.DeleteFunc(slices.Clone(talks), func(t *talk) bool { return len(t.open) == 0 }))
	if opened == 2*jobs && jobs > 1 {
		r.lingers.Store(false)
	}
	var closing sync.WaitGroup
	for _, t := range talks {
		closing.Go(func() {
			if len(t.open) > 0 {
				_ = t.reach(AfterClose)
			}
			t.close()
		})
	}
	closing.Wait()
	return max(opened/2, 1)
}

// attempt is one case of a batch.
type attempt struct {
	Case
	patience    time.Duration
	seen        reaction
	sent, ended time.Time // the first is zero if the conversation did not get that far
}

// scout tries a batch from the start of cases, and remembers the reactions that can be trusted.
func (r *run) scout(cases []Case) {
	var batch []*attempt
	for _, c := range cases {
		if len(batch) == batchSize {
			break
		}
		if r.needsScouting(c) {
			batch = append(batch, &attempt{Case: c, patience: r.patience(c, false)})
		}
	}
	if r.stopped != nil { // patience can take running a twin
		return
	}
	r.slowestReply.Store(r.slowestReply.Load() / 2)
	batch = r.runSideBySide(batch)
	for _, a := range batch {
		r.scouted[a.Key()] = true
	}

	if harm := r.checkWatch(); harm != nil {
		// If the server comes back, the batch runs again one by one, and shows which case did it.
		if gone := r.awaitRestart(); gone != nil {
			r.blame(batch, harm, gone)
		}
		return
	}
	wasCrowded := false
	for _, a := range batch {
		if a.sent.IsZero() || a.seen.busy {
			wasCrowded = true
		} else {
			r.reactions[a.Key()] = a.seen
		}
	}
	r.width = min(r.width+1, r.habits.room)
	if wasCrowded {
		r.narrow()
	}
}

func (r *run) needsScouting(c Case) bool {
	if r.habits.room == 1 || r.scouted[c.Key()] {
		return false
	}
	_, isKnown := r.reactions[c.Key()]
	return !isKnown && r.reasonToSkip(c) == ""
}

// narrow runs fewer cases side by side.
func (r *run) narrow() { r.width = max(r.width/2, 1) }

// runSideBySide returns the attempts that it started. It starts no more once the server seems to be in trouble.
func (r *run) runSideBySide(batch []*attempt) []*attempt {
	var running sync.WaitGroup
	defer running.Wait()
	var troubled atomic.Bool
	slots := make(chan struct{}, r.width)
	for i, a := range batch {
		slots <- struct{}{}
		if troubled.Load() || r.ctx.Err() != nil {
			return batch[:i]
		}
		done := make(chan struct{})
		running.Go(func() {
			err := r.converse(a.After, func(t *talk) {
				a.sent = time.Now()
				a.seen = t.hold(a.Case, a.patience, false)
			})
			a.ended = time.Now()
			if err != nil || a.seen.fault == Hung {
				troubled.Store(true)
			}
			<-slots
			close(done)
		})
		select {
		case <-done:
		case <-time.After(stagger):
		}
	}
	return batch
}

// blame ends the run for a server that stopped during a batch. The last case that it was sent is the likeliest cause,
// and those that were still under way are suspects.
func (r *run) blame(batch []*attempt, harm, gone error) {
	sent := slices.DeleteFunc(slices.Clone(batch), func(a *attempt) bool { return a.sent.IsZero() })
	slices.SortStableFunc(sent, func(a, b *attempt) int { return a.sent.Compare(b.sent) })
	if len(sent) == 0 {
		r.stop(batch[0].Case, harm, gone)
		return
	}
	last := sent[len(sent)-1]
	r.last = &last.Case
	r.stop(last.Case, harm, gone)
	for _, a := range sent[:len(sent)-1] {
		if a.ended.After(last.sent) {
			r.stopped.Suspects = append(r.stopped.Suspects, a.Case)
		}
	}
	if n := len(r.stopped.Suspects); n > 0 {
		r.stopped.Detail += fmt.Sprintf("; %d more cases were under way, and --replay tries each alone", n)
	}
}

// stop records that the server serves no more. It blames the latest case that was sent, or else c.
func (r *run) stop(c Case, harm, gone error) {
	if r.last != nil {
		c = *r.last
	}
	r.stopped = &Result{Case: c, Verdict: verdictOfHarm(harm), Detail: "afterwards the server served nobody: " + gone.Error()}
}

func verdictOfHarm(harm error) Verdict {
	if errors.Is(harm, errSilence) {
		return Hung
	}
	return Died
}
