package balance

import "slices"

// Want is what a call asks of a [Set]. The zero Want takes any node, and costs O(log n); others cost O(n).
type Want[T any] struct {
	// Among, unless it is nil, has the only nodes that can serve the call.
	Among []*Node[T]
	// Avoid is the node that a retry must not go back to. A retry goes only to a healthy node.
	Avoid *Node[T]
	// Key, unless it is 0, is the [Hash] of what should keep to one node.
	Key uint64
	// Probe marks a call that is no turn of its node, and no trial; see [AsProbe].
	Probe bool
}

func (s *Set[T]) among(want Want[T]) []*Node[T] {
	if want.Among == nil {
		return s.nodes
	}
	return want.Among
}

// mayTry tells whether such a call may be the trial of an ejected node. A retry is never one.
func (w Want[T]) mayTry(n *Node[T]) bool {
	return w.Avoid == nil && (w.Among == nil || slices.Contains(w.Among, n))
}

// Choose returns the node that should take a call now, or nil if the call must wait. It changes nothing.
func (s *Set[T]) Choose(want Want[T]) *Node[T] {
	if trial := s.dueForTrial(want); trial != nil {
		return trial
	}
	if want.Among == nil && want.Key == 0 {
		return s.free.least(want.Avoid)
	}
	if len(s.free) == 0 && len(s.ejected) == 0 {
		return nil
	}
	nodes := s.Usable(want)
	if want.Key == 0 {
		return leastLoaded(nodes, func(n *Node[T]) bool { return n.vacancy == Free })
	}
	if n := byKey(nodes, want.Key); n != nil && n.vacancy == Free {
		return n
	}
	return nil
}

// Pick counts one more call on the node that [Set.Choose] gives, and returns it.
func (s *Set[T]) Pick(want Want[T]) *Node[T] {
	n := s.Choose(want)
	if n == nil {
		return nil
	}
	if !want.Probe {
		s.countTurn(n, want)
	}
	n.load++
	s.place(n)
	return n
}

func (s *Set[T]) countTurn(n *Node[T], want Want[T]) {
	if n.ejected && s.due(n) {
		s.putOffTrial(n)
	}
	if want.Key != 0 {
		countKeyed(s.among(want), n)
	}
	s.calls++
	n.turn = s.calls
}

// Grow offers grow the nodes that deserve a slot for such a call and lack one: the ejected that are
// due for a trial, and then those with less load than below, least first, until it returns false.
// When grow returns true, it must have updated the node so that it can grow no more for now.
func (s *Set[T]) Grow(want Want[T], below int, grow func(T) bool) {
	for i := 0; i < len(s.ejected); i++ {
		if n := s.ejected[i]; n.canGrow() && s.due(n) && want.mayTry(n) {
			grow(n.Value)
		}
	}
	for n := s.toGrow(want); n != nil && n.load < below; n = s.toGrow(want) {
		if !grow(n.Value) {
			return
		}
	}
}

// HasGrowable tells whether some node could get a slot, and need not take it from another.
func (s *Set[T]) HasGrowable() bool {
	return slices.ContainsFunc(s.nodes, func(n *Node[T]) bool { return n.vacancy == Growable })
}

func (s *Set[T]) toGrow(want Want[T]) *Node[T] {
	if want.Among == nil && want.Key == 0 {
		return s.growable.least(want.Avoid)
	}
	if len(s.growable) == 0 && len(s.ejected) == 0 {
		return nil
	}
	nodes := s.Usable(want)
	// One that is down may be back, and only a dial will tell.
	for _, n := range s.among(want) {
		if !n.up && n.vacancy == Growable && (!n.ejected || len(nodes) == 0) {
			return n
		}
	}
	if want.Key != 0 {
		switch n := byKey(nodes, want.Key); {
		case n == nil:
		case n.vacancy == Growable:
			return n
		case n.vacancy == Growing: // the call waits for that, and would use no other
			return nil
		}
	}
	return leastLoaded(nodes, (*Node[T]).canGrow)
}

func leastLoaded[T any](nodes []*Node[T], fits func(*Node[T]) bool) (least *Node[T]) {
	for _, n := range nodes {
		if fits(n) && (least == nil || n.before(least)) {
			least = n
		}
	}
	return least
}

// Usable lists the healthy nodes that a call may go to. If all that are up are ejected, it lists those that
// fail least, since a server that fails is better than none. The list is good until the Set is used again.
func (s *Set[T]) Usable(want Want[T]) []*Node[T] {
	nodes, leastRate := s.scratch[:0], 1.0
	for _, n := range s.among(want) {
		if n.healthy && n != want.Avoid {
			nodes = append(nodes, n)
		}
		if n.up {
			leastRate = min(leastRate, n.failureRate)
		}
	}
	if len(nodes) == 0 && want.Avoid == nil {
		for _, n := range s.among(want) {
			if n.up && n.failureRate <= outlierRatio*leastRate {
				nodes = append(nodes, n)
			}
		}
	}
	s.scratch = nodes
	return nodes
}
