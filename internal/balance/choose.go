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

func (w Want[T]) allows(n *Node[T]) bool { return w.Among == nil || slices.Contains(w.Among, n) }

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
	nodes := s.usable(want)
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
		if n := s.ejected[i]; n.canGrow() && s.due(n) && want.allows(n) {
			grow(n.Value)
		}
	}
	for n := s.toGrow(want); n != nil && n.load < below; n = s.toGrow(want) {
		if !grow(n.Value) {
			return
		}
	}
}

func (s *Set[T]) toGrow(want Want[T]) *Node[T] {
	if want.Among == nil && want.Key == 0 {
		return s.growable.least(want.Avoid)
	}
	if len(s.growable) == 0 && len(s.ejected) == 0 {
		return nil
	}
	// One that is down may be back, and only a dial will tell.
	for _, n := range s.among(want) {
		if !n.up && !n.ejected && n.vacancy == Growable {
			return n
		}
	}
	nodes := s.usable(want)
	if want.Key != 0 {
		if n := byKey(nodes, want.Key); n != nil && n.vacancy == Growable {
			return n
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

// usable lists the healthy nodes that a call may go to. If all that are up are ejected, it lists those that
// fail least, since a server that fails is better than none. The list is good until the next call.
func (s *Set[T]) usable(want Want[T]) []*Node[T] {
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

// HasUsable tells whether some node is worth a call's wait.
func (s *Set[T]) HasUsable(want Want[T]) bool { return len(s.usable(want)) > 0 }
