// Package balance holds the decisions of a connection pool: which address takes the next call, by its
// load or by a key ([Set], [Want]), which waiting call goes first ([Queue]), whether a retry can be
// afforded ([Budget]), and how long to leave a failing address alone ([Backoff]).
//
// It knows nothing of sessions, starts no goroutine and has no lock. nnrp.Pool calls it under its own.
package balance

import (
	"container/heap"
	"slices"
)

// Vacancy is what a node can do for one more call.
type Vacancy uint8

// The kinds of vacancy, from worst to best.
const (
	NoVacancy Vacancy = iota // it has no free slot, and cannot ask for one now
	Blocked                  // it has no free slot, and could get one only from another node
	Growable                 // it has no free slot, but could get one
	Growing                  // it has no free slot, but should have one soon
	Free                     // it has a free slot
)

// Node is one address in a [Set]. Value is its owner's.
type Node[T any] struct {
	Value T

	name    uint64  // what keys score it by
	recent  float64 // keyed calls, of which the older count for less
	load    int     // calls in flight
	turn    uint64  // when it was last picked; the earlier wins a tie
	up      bool
	vacancy Vacancy
	removed bool
	healthy bool       // it is counted in Set.healthy
	heap    *byLoad[T] // the heap that holds it, if any
	index   int        // its place there
	health
}

// Name is what the node was added as.
func (n *Node[T]) Name() uint64 { return n.name }

func (n *Node[T]) canGrow() bool { return n.vacancy == Growable || n.vacancy == Blocked }

// isOpen tells whether the node has a free slot, or can have one without waiting for a call to end.
func (n *Node[T]) isOpen() bool { return n.vacancy >= Growable }

// before tells whether n should take a call before other.
func (n *Node[T]) before(other *Node[T]) bool {
	return n.load < other.load || n.load == other.load && n.turn < other.turn
}

// Load is the number of calls that were picked for the node and are not done.
func (n *Node[T]) Load() int { return n.load }

// Ejected tells whether the node fails so much more than the others that it gets only trial calls.
func (n *Node[T]) Ejected() bool { return n.ejected }

// Set chooses among the nodes that are not ejected: by a call's key, or else the least loaded.
// The end of a call costs O(log n), or O(n) if it failed. The zero Set is empty and ready.
type Set[T any] struct {
	nodes          []*Node[T]
	free, growable byLoad[T] // without the ejected
	ejected        []*Node[T]
	healthy        int        // nodes that are up and not ejected
	calls          uint64     // picks so far
	scratch        []*Node[T] // the memory of Usable
}

// Add returns a new node, which is down until [Set.Update] says otherwise. Its name is a [Hash].
func (s *Set[T]) Add(value T, name uint64) *Node[T] {
	n := &Node[T]{Value: value, name: name}
	s.nodes = append(s.nodes, n)
	return n
}

// Remove takes a node out for good. Its calls in flight must still be reported to [Set.Done].
func (s *Set[T]) Remove(n *Node[T]) {
	s.nodes = slices.DeleteFunc(s.nodes, func(other *Node[T]) bool { return other == n })
	s.readmit(n)
	s.Update(n, false, NoVacancy)
	n.removed = true
}

// Update records what a node offers. It is up if a call may reasonably wait for it.
func (s *Set[T]) Update(n *Node[T], up bool, vacancy Vacancy) {
	if n.removed || n.up == up && n.vacancy == vacancy {
		return
	}
	n.up, n.vacancy = up, vacancy
	s.place(n)
	// A server that fails is better than none: its callers at least learn why.
	for s.healthy == 0 && len(s.ejected) > 0 {
		s.readmit(s.ejected[0])
	}
}

// Healthy counts the nodes that are up and not ejected.
func (s *Set[T]) Healthy() int { return s.healthy }

// place puts a node where its state and load say that it belongs.
func (s *Set[T]) place(n *Node[T]) {
	if healthy := n.up && !n.ejected; healthy && !n.healthy {
		n.healthy, s.healthy = true, s.healthy+1
	} else if !healthy && n.healthy {
		n.healthy, s.healthy = false, s.healthy-1
	}
	var want *byLoad[T]
	switch {
	case n.ejected:
	case n.vacancy == Free:
		want = &s.free
	case n.canGrow():
		want = &s.growable
	}
	if n.heap != nil && n.heap != want {
		heap.Remove(n.heap, n.index)
	}
	if want != nil && n.heap != want {
		heap.Push(want, n)
	} else if want != nil && len(*want) > 1 {
		heap.Fix(want, n.index)
	}
	n.heap = want
}

// byLoad is a heap with the least loaded node first.
type byLoad[T any] []*Node[T]

// least returns the first node other than avoid, or nil.
func (h byLoad[T]) least(avoid *Node[T]) *Node[T] {
	switch {
	case len(h) > 0 && h[0] != avoid:
		return h[0]
	case len(h) > 2 && h.Less(2, 1):
		return h[2]
	case len(h) > 1:
		return h[1]
	}
	return nil
}

func (h byLoad[T]) Len() int { return len(h) }

func (h byLoad[T]) Less(i, j int) bool { return h[i].before(h[j]) }

func (h byLoad[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byLoad[T]) Push(node any) {
	n := node.(*Node[T])
	n.index, *h = len(*h), append(*h, n)
}

func (h *byLoad[T]) Pop() any {
	last := len(*h) - 1
	n := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return n
}
