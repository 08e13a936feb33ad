// Package idset remembers used ids in bounded memory.
package idset

import (
	"slices"
	"sort"
)

// MaxRanges bounds a Set. Past it the lowest range is forgotten, which can let a reuse
// through but never refuses a fresh id.
const MaxRanges = 4096

type span struct{ first, last uint64 }

// Set holds ids as ranges, so that ids counted up take no more memory over time.
type Set struct{ spans []span }

// search returns the index of the first span that ends at id or after it.
func (s *Set) search(id uint64) int {
	if n := len(s.spans); n == 0 || s.spans[n-1].last < id {
		return n
	}
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].last >= id })
}

// Has tells whether id was added.
func (s *Set) Has(id uint64) bool {
	i := s.search(id)
	return i < len(s.spans) && s.spans[i].first <= id
}

// Add records id.
func (s *Set) Add(id uint64) {
	i := s.search(id)
	if i < len(s.spans) && s.spans[i].first <= id {
		return
	}
	joinsBelow := i > 0 && s.spans[i-1].last == id-1
	joinsAbove := i < len(s.spans) && s.spans[i].first == id+1
	switch {
	case joinsBelow && joinsAbove:
		s.spans[i-1].last = s.spans[i].last
		s.spans = slices.Delete(s.spans, i, i+1)
	case joinsBelow:
		s.spans[i-1].last = id
	case joinsAbove:
		s.spans[i].first = id
	default:
		if len(s.spans) == MaxRanges {
			s.spans = slices.Delete(s.spans, 0, 1)
			i = max(i-1, 0)
		}
		s.spans = slices.Insert(s.spans, i, span{id, id})
	}
}
