package budget

import (
	"container/heap"
	"container/list"
)

// Holdings keeps items by owner, and finds the owner that holds the most in constant time.
// It has no lock of its own. Its zero value is empty.
type Holdings[K comparable, V any] struct {
	owners map[K]*owner[K, V]
	ranked ranking[K, V]
	added  uint64
}

// Item is one thing that an owner holds.
type Item[K comparable, V any] struct {
	Value  V
	weight int
	age    uint64
	owner  *owner[K, V]
	place  *list.Element
}

type owner[K comparable, V any] struct {
	key   K
	held  int
	items list.List // of *Item, oldest first
	rank  int
}

func (o *owner[K, V]) oldest() *Item[K, V] { return o.items.Front().Value.(*Item[K, V]) }

// Add gives key an item of the given weight.
func (h *Holdings[K, V]) Add(key K, value V, weight int) *Item[K, V] {
	o := h.owners[key]
	if o == nil {
		o = (&owner[K, V]{key: key})
		if h.owners == nil {
			h.owners = map[K]*owner[K, V]{}
		}
		h.owners[key] = o
	}
	h.added++
	item := &Item[K, V]{Value: value, weight: weight, age: h.added, owner: o}
	item.place, o.held = o.items.PushBack(item), o.held+weight
	if o.items.Len() == 1 {
		heap.Push(&h.ranked, o)
	} else {
		heap.Fix(&h.ranked, o.rank)
	}
	return item
}

// Remove takes an item from its owner. It does nothing for nil.
func (h *Holdings[K, V]) Remove(item *Item[K, V]) {
	if item == nil {
		return
	}
	o := item.owner
	if o.items.Len() == 1 {
		heap.Remove(&h.ranked, o.rank)
		delete(h.owners, o.key)
		return
	}
	o.items.Remove(item.place)
	o.held -= item.weight
	heap.Fix(&h.ranked, o.rank)
}

// Held is the weight of key's items.
func (h *Holdings[K, V]) Held(key K) int {
	if o := h.owners[key]; o != nil {
		return o.held
	}
	return 0
}

// Largest returns the oldest item of the owner that holds the most, and how much that is, which is
// 0 if there are no items. Among equal owners it is the one with the oldest item.
func (h *Holdings[K, V]) Largest() (oldest V, held int) {
	if len(h.ranked) == 0 {
		return oldest, 0
	}
	return h.ranked[0].oldest().Value, h.ranked[0].held
}

type ranking[K comparable, V any] []*owner[K, V]

func (r ranking[K, V]) Len() int { return len(r) }

func (r ranking[K, V]) Less(i, j int) bool {
	return r[i].held > r[j].held || r[i].held == r[j].held && r[i].oldest().age < r[j].oldest().age
}

func (r ranking[K, V]) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].rank, r[j].rank = i, j
}

func (r *ranking[K, V]) Push(o any) {
	o.(*owner[K, V]).rank = len(*r)
	*r = append(*r, o.(*owner[K, V]))
}

func (r *ranking[K, V]) Pop() any {
	last := len(*r) - 1
	(*r)[last], *r = nil, (*r)[:last]
	return nil
}
