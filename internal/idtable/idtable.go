// Package idtable finds the operations in flight by their ids.
package idtable

import "iter"

// Table maps ids to values that are not nil. Ids mostly count up and leave in about that order, so
// each has a place in a ring without being hashed. Its zero value is empty.
type Table[K uint32 | uint64, V any] struct {
	ring      []entry[K, V] // its length is a power of two
	displaced map[K]*V      // those that a later id came round to
	count     int
}

type entry[K, V any] struct {
	id    K
	value *V
}

func (t *Table[K, V]) place(id K) *entry[K, V] { return &t.ring[id&K(len(t.ring)-1)] }

// Len is the number of ids held.
func (t *Table[K, V]) Len() int { return t.count }

// Get returns the value of id, or nil.
func (t *Table[K, V]) Get(id K) *V {
	if t.count == 0 {
		return nil
	}
	if e := t.place(id); e.id == id && e.value != nil {
		return e.value
	}
	return t.displaced[id]
}

// Add adds an id that the table does not hold.
func (t *Table[K, V]) Add(id K, value *V) {
	t.count++
	if 2*t.count > len(t.ring) {
		old := t.ring
		t.ring = make([]entry[K, V], max(2, 2*len(old)))
		for _, e := range old {
			if e.value != nil {
				*t.place(e.id) = e
			}
		}
	}
	e := t.place(id)
	if e.value != nil {
		if t.displaced == nil {
			t.displaced = map[K]*V{}
		}
		t.displaced[e.id] = e.value
	}
	e.id, e.value = id, value
}

// Remove removes an id that the table holds.
func (t *Table[K, V]) Remove(id K) {
	t.count--
	if e := t.place(id); e.id == id && e.value != nil {
		e.value = nil
	} else {
		delete(t.displaced, id)
	}
}

// Values yields every value, in no order.
func (t *Table[K, V]) Values() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, e := range t.ring {
			if e.value != nil && !yield(e.value) {
				return
			}
		}
		for _, value := range t.displaced {
			if !yield(value) {
				return
			}
		}
	}
}
