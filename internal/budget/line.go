package budget

import (
	"cmp"
	"iter"
	"slices"
)

// Line orders those who wait for bytes, as a router's fair queueing does. Each is due when it would
// have had its bytes if all were served at once, at an equal rate. So equals go in the order in which
// they came, and a small one passes a large one, but only until as many bytes have passed as that
// one wants for each who waits. It has no lock of its own. Its zero value is empty.
type Line[T any] struct {
	clock  int64 // the bytes that each waiter would have had by now
	joined uint64
	spots  []*Spot[T] // the first is due first
}

// Spot is one waiter's position in a Line.
type Spot[T any] struct {
	Value T
	Size  int
	due   int64
	order uint64
}

func compareSpots[T any](a, b *Spot[T]) int {
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.order, b.order))
}

// Len is how many wait.
func (l *Line[T]) Len() int { return len(l.spots) }

// First returns the one who is due first, or nil.
func (l *Line[T]) First() *Spot[T] {
	if len(l.spots) == 0 {
		return nil
	}
	return l.spots[0]
}

// All yields the waiters in order. The line must not change meanwhile.
func (l *Line[T]) All() iter.Seq[*Spot[T]] { return slices.Values(l.spots) }

// WouldLead tells whether a newcomer of this weight would be due before all who wait.
func (l *Line[T]) WouldLead(weight int) bool {
	return len(l.spots) == 0 || l.clock+int64(weight) < l.spots[0].due
}

// Join adds a waiter for size bytes. Its weight is that size, with whatever else counts against it.
func (l *Line[T]) Join(value T, size, weight int) *Spot[T] {
	l.joined++
	spot := &Spot[T]{Value: value, Size: size, due: l.clock + int64(weight), order: l.joined}
	l.insert(spot)
	return spot
}

func (l *Line[T]) insert(spot *Spot[T]) {
	at, _ := slices.BinarySearchFunc(l.spots, spot, compareSpots)
	l.spots = slices.Insert(l.spots, at, spot)
}

// Promote moves a waiter to the front.
func (l *Line[T]) Promote(spot *Spot[T]) {
	if first := l.First(); first != spot && l.Leave(spot) {
		spot.due = first.due - 1
		l.insert(spot)
	}
}

// Leave removes a waiter, and reports whether it was still there.
func (l *Line[T]) Leave(spot *Spot[T]) bool {
	at, found := slices.BinarySearchFunc(l.spots, spot, compareSpots)
	switch {
	case !found:
	case at == 0: // as a rule, and with nothing to move
		l.spots[0] = nil
		l.spots = l.spots[1:]
	default:
		l.spots = slices.Delete(l.spots, at, at+1)
	}
	return found
}

// Served counts size bytes that went to somebody who is not in the line, or has just left it.
func (l *Line[T]) Served(size int) {
	if len(l.spots) > 0 {
		l.clock += int64(size/(len(l.spots)+1) + 1)
	}
}
