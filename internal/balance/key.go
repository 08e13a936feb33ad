package balance

import (
	"hash/fnv"
	"math"
)

// A key goes to the node that scores highest for it (rendezvous hashing), and on to the next while
// that one is over the bound on load.
const (
	// loadBound is how much a key may load a node, as a multiple of the mean.
	loadBound = 1.25
	// burst is how many calls a node may be over the bound while its share of the recent keyed calls is
	// within it. Few calls in flight are uneven by chance, which alone would move a fifth of them.
	burst = 2
	// recentCalls is about how many keyed calls, for each node, count as recent.
	recentCalls = 32
)

// Hash is the form in which a [Want] has its key, and a node its name. It is never 0, and is the
// same in every process and release.
func Hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // it cannot fail
	return max(h.Sum64(), 1)
}

// Score is how much a key wants the node of that name. A key that is a name wants that node most.
func Score(key, name uint64) uint64 {
	if key == name {
		return math.MaxUint64
	}
	return mix(mix(key) ^ name)
}

// mix makes each bit of the result depend on all of x, with SplitMix64's constants. FNV alone gives
// names that differ in their last digit scores that are related.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// bound is the most calls that one node may have.
func bound(calls, nodes int) int { return int(math.Ceil(loadBound * float64(calls) / float64(nodes))) }

// Home returns the node that a key wants most, whatever the state of each. It is nil for no key.
func (s *Set[T]) Home(want Want[T]) *Node[T] {
	if want.Key == 0 {
		return nil
	}
	return highest(s.among(want), want.Key, func(*Node[T]) bool { return true })
}

func highest[T any](nodes []*Node[T], key uint64, fits func(*Node[T]) bool) (best *Node[T]) {
	var top uint64
	for _, n := range nodes {
		if score := Score(key, n.name); (best == nil || score > top) && fits(n) {
			best, top = n, score
		}
	}
	return best
}

// byKey returns the key's node, of those that are within the bound and have a slot or will soon.
// The mean is theirs too, so the least loaded of them is always within it.
func byKey[T any](nodes []*Node[T], key uint64) *Node[T] {
	load, recent, count := 1, 0.0, 0
	for _, n := range nodes {
		if n.isOpen() {
			load, recent, count = load+n.load, recent+n.recent, count+1
		}
	}
	if count == 0 {
		return nil
	}
	most, mostRecent := bound(load, count), loadBound*recent/float64(count)
	return highest(nodes, key, func(n *Node[T]) bool {
		byChance := n.load < most+burst && n.recent <= mostRecent
		return n.isOpen() && (n.load < most || byChance)
	})
}

// countKeyed adds a call to the recent ones of a node, and ages those of the nodes that it could have gone to.
func countKeyed[T any](nodes []*Node[T], picked *Node[T]) {
	kept := 1 - 1/float64(recentCalls*len(nodes))
	for _, n := range nodes {
		n.recent = max(n.recent*kept, 1e-9) // denormal numbers are slow
	}
	picked.recent++
}
