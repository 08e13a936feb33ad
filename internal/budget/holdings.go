package budget

import "container/list"

// Holdings keeps items by owner, and knows whose item must go when there is no space for another.
// It has no lock of its own. Its zero value is empty.
type Holdings[K comparable, V any] struct {
	owners map[K]*owner[K, V]
	ranked ranking[*owner[K, V]]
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
	standing[*owner[K, V]]
	key   K
	items list.List // of *Item, oldest first
}

func (o *owner[K, V]) oldest() *Item[K, V] { return o.items.Front().Value.(*Item[K, V]) }

// Add gives key an item, whose weight must be above 0.
func (h *Holdings[K, V]) Add(key K, value V, weight int) *Item[K, V] {
	if h.owners == nil {
		h.owners = map[K]*owner[K, V]{}
	}
	o := h.owners[key]
	if o == nil {
		o = &owner[K, V]{key: key}
		o.holder = o
		h.owners[key] = o
	}
	h.added++
	item := &Item[K, V]{Value: value, weight: weight, age: h.added, owner: o}
	item.place = o.items.PushBack(item)
	h.reweigh(o, weight)
	return item
}

// Remove takes an item from its owner. It does nothing for nil.
func (h *Holdings[K, V]) Remove(item *Item[K, V]) {
	if item != nil {
		item.owner.items.Remove(item.place)
		h.reweigh(item.owner, -item.weight)
	}
}

func (h *Holdings[K, V]) reweigh(o *owner[K, V], change int) {
	if o.items.Len() == 0 {
		delete(h.owners, o.key)
	} else {
		o.age = o.oldest().age
	}
	h.ranked.set(&o.standing, o.weight+change)
}

// Held is the weight of key's items.
func (h *Holdings[K, V]) Held(key K) int {
	if o := h.owners[key]; o != nil {
		return o.weight
	}
	return 0
}

// GivesWayTo returns the item that must go for an owner who would then hold wanted, if any must: the
// oldest of the owner that holds the most. For a wanted of 0 there is one, unless there are no items.
func (h *Holdings[K, V]) GivesWayTo(wanted int) (oldest V, found bool) {
	o, found := h.ranked.yielderTo(wanted)
	if !found {
		return oldest, false
	}
	return o.oldest().Value, true
}
