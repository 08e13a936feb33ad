// Package budget shares what a server has among its clients, by one rule: when something has run out,
// whoever holds the most gives way to anyone who would then hold no more than half as much.
//
// A [Budget] applies the rule to the bytes of operations and of large bodies, and [Holdings] to things
// that are given up one by one, such as cached objects, sessions and connections. A [Line] orders those
// who wait. The server's readers and handlers call them, under any of their locks.
package budget

import "container/heap"

// standing is how much one holder has.
type standing[H any] struct {
	holder H
	weight int
	age    uint64 // among equals, the lowest gives way first
	place  int    // in the ranking, while weight is above 0
}

// ranking is a heap of all who hold something, with the largest first.
type ranking[H any] []*standing[H]

// yielderTo is the rule. It returns who must give way to one who would then hold wanted, if anybody must.
func (r ranking[H]) yielderTo(wanted int) (holder H, found bool) {
	if len(r) == 0 || wanted > r[0].weight/2 {
		return holder, false
	}
	return r[0].holder, true
}

// set changes a holder's weight.
func (r *ranking[H]) set(s *standing[H], weight int) {
	wasRanked := s.weight > 0
	s.weight = weight
	switch {
	case wasRanked && weight > 0:
		heap.Fix(r, s.place)
	case wasRanked:
		heap.Remove(r, s.place)
	case weight > 0:
		heap.Push(r, s)
	}
}

func (r ranking[H]) Len() int { return len(r) }

func (r ranking[H]) Less(i, j int) bool {
	if r[i].weight != r[j].weight {
		return r[i].weight > r[j].weight
	}
	return r[i].age < r[j].age
}

func (r ranking[H]) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].place, r[j].place = i, j
}

func (r *ranking[H]) Push(element any) {
	s := element.(*standing[H])
	s.place = len(*r)
	*r = append(*r, s)
}

func (r *ranking[H]) Pop() any {
	last := len(*r) - 1
	(*r)[last] = nil
	*r = (*r)[:last]
	return nil
}
