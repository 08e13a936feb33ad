package balance

import (
	"math"
	"slices"
	"time"
)

// Outcome is what a call says about the node that took it.
type Outcome uint8

// The outcomes of a call.
const (
	Unknown Outcome = iota // nothing, as when the caller left early
	Success
	Failure
)

// A node is judged against the best of the others, because a bad request fails everywhere and must
// eject nobody. Its suspicion is a CUSUM test: the evidence, in bits, that its failure rate is not
// theirs but halfway from theirs to 1. Beside flawless nodes, three failures in a row eject it; where
// a third of all calls fail, it takes about fifteen.
const (
	ejectAt      = 14.0
	maxSuspicion = 20.0     // so seven successes in a row always readmit
	outlierRatio = 1.5      // of failure rates; it spares nodes that turn bad together
	rateWeight   = 1.0 / 32 // of the latest call, in a failure rate
	flawlessRate = 1.0 / 64 // the least rate that a node is held to
)

// The gap between an ejected node's trials is counted in calls, which bounds the share of calls that
// trials can fail at any call rate. It doubles with each trial. Where calls are rare, time stands in.
const (
	firstGap    = 64
	longestGap  = 256
	timePerCall = 200 * time.Millisecond
)

type health struct {
	failureRate float64
	suspicion   float64
	ejected     bool
	gap         uint64
	trialCall   uint64 // the next trial is due at this count of calls,
	trialTime   time.Time
}

// Done ends a call that [Set.Pick] gave to n.
func (s *Set[T]) Done(n *Node[T], outcome Outcome) {
	n.load--
	switch {
	case n.removed:
	case outcome == Success:
		s.succeed(n)
	case outcome == Failure:
		s.fail(n)
	}
	s.place(n)
}

func (s *Set[T]) succeed(n *Node[T]) {
	// The floor also keeps the rate from decaying into denormal numbers, which are slow.
	n.failureRate = max(n.failureRate*(1-rateWeight), flawlessRate)
	n.suspicion = max(n.suspicion-1, 0)
	switch {
	case n.suspicion == 0:
		n.gap = 0
	case n.ejected && n.suspicion < ejectAt:
		s.readmit(n)
	case n.ejected:
		n.trialCall = s.calls // one success earns one more trial
	}
}

func (s *Set[T]) fail(n *Node[T]) {
	n.failureRate += (1 - n.failureRate) * rateWeight
	best := 1.0
	for _, other := range s.nodes {
		if other != n && other.healthy {
			best = min(best, max(other.failureRate, flawlessRate))
		}
	}
	n.suspicion = min(n.suspicion+math.Log2((1+best)/(2*best)), maxSuspicion)
	if !n.ejected && n.suspicion >= ejectAt && n.failureRate > outlierRatio*best {
		n.ejected = true
		s.ejected = append(s.ejected, n)
		s.putOffTrial(n)
	} else if n.healthy {
		s.pardon(n.failureRate)
	}
}

// pardon readmits the nodes that did no worse than one in use does now. So when all turn
// bad, the last to be noticed is not left with all the load.
func (s *Set[T]) pardon(rateInUse float64) {
	for i := len(s.ejected) - 1; i >= 0; i-- {
		if n := s.ejected[i]; n.failureRate <= rateInUse {
			n.suspicion = 0
			s.readmit(n)
		}
	}
}

func (s *Set[T]) readmit(n *Node[T]) {
	s.ejected = slices.DeleteFunc(s.ejected, func(other *Node[T]) bool { return other == n })
	n.ejected = false
	s.place(n)
}

// putOffTrial sets the next trial. The ejected share one allowance of calls, however many they are.
func (s *Set[T]) putOffTrial(n *Node[T]) {
	n.gap = min(max(2*n.gap, firstGap), longestGap)
	n.trialCall = s.calls + n.gap*uint64(len(s.ejected))
	n.trialTime = time.Now().Add(time.Duration(n.gap) * timePerCall)
}

func (s *Set[T]) due(n *Node[T]) bool { return s.calls >= n.trialCall || time.Until(n.trialTime) <= 0 }

// dueForTrial returns an ejected node that should take this call, or nil.
func (s *Set[T]) dueForTrial(want Want[T]) *Node[T] {
	for _, n := range s.ejected {
		if n.vacancy == Free && s.due(n) && want.mayTry(n) {
			return n
		}
	}
	return nil
}

// NextTrial is when time alone will next make a trial due. It is zero if that will not happen.
func (s *Set[T]) NextTrial() (at time.Time) {
	for _, n := range s.ejected {
		if !s.due(n) && (at.IsZero() || n.trialTime.Before(at)) {
			at = n.trialTime
		}
	}
	return at
}
