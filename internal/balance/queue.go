package balance

import (
	"container/list"
	"iter"
)

// maxPassed is how many more urgent values may leave before a class gets a turn.
const maxPassed = 8

// Queue orders waiting calls by class, 0 first, and within a class by arrival. No class starves:
// one that was passed over maxPassed times goes next. The zero Queue is empty and ready.
type Queue[T any] struct {
	classes []*class
	len     int
}

type class struct {
	list.List
	passed int
}

// Place is where a value waits in a [Queue].
type Place struct {
	class   *class
	element *list.Element
}

// Len counts the waiting values.
func (q *Queue[T]) Len() int { return q.len }

// Push adds a value to a class. Memory grows with the class's number, so keep that small.
func (q *Queue[T]) Push(value T, classNumber int) Place {
	for len(q.classes) <= classNumber {
		q.classes = append(q.classes, new(class))
	}
	c := q.classes[classNumber]
	if c.Len() == 0 {
		c.passed = 0
	}
	q.len++
	return Place{c, c.PushBack(value)}
}

// Remove takes out a value that still waits.
func (q *Queue[T]) Remove(place Place) {
	place.class.Remove(place.element)
	q.len--
}

// Next returns the value whose turn it is, and counts the turn. The caller then removes it.
// The queue must not be empty.
func (q *Queue[T]) Next() T {
	var next *class
	for _, c := range q.classes {
		switch {
		case c.Len() == 0:
		case next == nil || c.passed >= maxPassed && c.passed > next.passed:
			next = c
		default:
			c.passed++
		}
	}
	next.passed = 0
	return next.Front().Value.(T)
}

// Oldest yields the first value of each class. If the loop removes it, its successor comes next.
func (q *Queue[T]) Oldest() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, c := range q.classes {
			for seen := (*list.Element)(nil); c.Len() > 0 && c.Front() != seen; {
				seen = c.Front()
				if !yield(seen.Value.(T)) {
					return
				}
			}
		}
	}
}
