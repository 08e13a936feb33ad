package balance

import (
	"container/list"
	"iter"
	"math"
)

// maxPassed is how many more urgent values may leave before a class gets a turn.
const maxPassed = 8

// Queue orders waiting calls by class, 0 first, and within a class by arrival. No class starves:
// one that was passed over maxPassed times goes next. The zero Queue is empty and ready.
//
// Calls that wait for the same thing share a lane, of type L. A lane that cannot move holds up no
// other, and costs the same however long it is.
type Queue[L comparable, T any] struct {
	classes  []*class[L]
	len      int
	arrivals uint64
}

type class[L comparable] struct {
	lanes  map[L]*list.List // of entry; none is empty
	passed int
}

type entry[T any] struct {
	value   T
	arrival uint64
}

// Place is where a value waits in a [Queue].
type Place[L comparable] struct {
	class   *class[L]
	lane    L
	element *list.Element
}

// LaneLen counts the values that wait in the place's lane and class.
func (p Place[L]) LaneLen() int { return p.class.lanes[p.lane].Len() }

// Len counts the waiting values.
func (q *Queue[L, T]) Len() int { return q.len }

// Push adds a value to a class. Memory grows with the class's number, so keep that small.
func (q *Queue[L, T]) Push(value T, classNumber int, lane L) Place[L] {
	for len(q.classes) <= classNumber {
		q.classes = append(q.classes, &class[L]{lanes: map[L]*list.List{}})
	}
	c := q.classes[classNumber]
	if len(c.lanes) == 0 {
		c.passed = 0
	}
	if c.lanes[lane] == nil {
		c.lanes[lane] = list.New()
	}
	q.len++
	q.arrivals++
	return Place[L]{c, lane, c.lanes[lane].PushBack(entry[T]{value, q.arrivals})}
}

// Remove takes out a value that still waits.
func (q *Queue[L, T]) Remove(place Place[L]) {
	lane := place.class.lanes[place.lane]
	lane.Remove(place.element)
	if lane.Len() == 0 {
		delete(place.class.lanes, place.lane)
	}
	q.len--
}

// Way is how a waiting value could leave now.
type Way uint8

// The ways out of a [Queue].
const (
	NoWay Way = iota
	// Detour is to a node other than its key's. For that, a value counts as having come a whole queue
	// later. So a full pool keeps keys at home, though no slot is left free and no value starves.
	Detour
	Direct
)

// Next returns the value whose turn it is, of those that lead a lane and have a way, and counts the turn.
// The caller then removes it.
func (q *Queue[L, T]) Next(wayOf func(T) Way) (value T, found bool) {
	var next *class[L]
	for _, c := range q.classes {
		first, ok := q.firstToGo(c, wayOf)
		switch {
		case !ok:
		case next == nil || c.passed >= maxPassed && c.passed > next.passed:
			next, value = c, first
		default:
			c.passed++
		}
	}
	if next != nil {
		next.passed = 0
	}
	return value, next != nil
}

func (q *Queue[L, T]) firstToGo(c *class[L], wayOf func(T) Way) (value T, found bool) {
	first := uint64(math.MaxUint64)
	for _, lane := range c.lanes {
		leader := lane.Front().Value.(entry[T])
		if leader.arrival > first {
			continue
		}
		way := wayOf(leader.value)
		if way == Detour {
			leader.arrival += uint64(q.len)
		}
		if way != NoWay && leader.arrival < first {
			value, first, found = leader.value, leader.arrival, true
		}
	}
	return value, found
}

// Leaders yields the first value of each lane in each class. If the loop removes it, its successor comes next.
func (q *Queue[L, T]) Leaders() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, c := range q.classes {
			for _, lane := range c.lanes {
				for seen := (*list.Element)(nil); lane.Len() > 0 && lane.Front() != seen; {
					seen = lane.Front()
					if !yield(seen.Value.(entry[T]).value) {
						return
					}
				}
			}
		}
	}
}
