package openai

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nnrpgo/nnrp-go/internal/balance"
)

const (
	// maxTurns is how many requests and responses are remembered, at the least. maxModels is the same for names of models.
	maxTurns  = 1 << 17
	maxModels = 1 << 14

	// A replica may have this multiple of the mean of recent conversations, and two more. That is below
	// the pool's bound on load, so that follow-ups seldom meet that one.
	placedBound = 1.15
	placedSlack = 2
	// recentPlaced is about how many conversations, for each replica, count as recent.
	recentPlaced = 256
)

// memory is what a fleet has seen lately. It holds hashes of conversations, and none of their text.
type memory struct {
	// turns has where the request with each whole conversation went. It has "" for a start that
	// several conversations may share, as "hi" or the examples of a prompt.
	turns        balance.Recent[uint64, string]
	responses    balance.Recent[uint64, string] // the address that has each, by the hash of its id
	listedModels balance.Recent[string, struct{}]
}

func newMemory() (m memory) {
	m.turns.Size, m.responses.Size, m.listedModels.Size = maxTurns, maxTurns, maxModels
	return m
}

func (m *memory) rememberModels(models []Model) {
	for _, model := range models {
		m.listedModels.Put(model.ID, struct{}{})
	}
}

// remember notes where a request was sent.
func (m *memory) remember(s subject, address string) {
	if len(s.prefixes) > 0 {
		m.turns.Put(s.prefixes[len(s.prefixes)-1], address)
	}
}

// holderOf narrows replicas to the one that has stored a response, if that is known and among them.
func (m *memory) holderOf(response string, replicas []*replica) []*replica {
	address, _ := m.responses.Get(balance.Hash(response))
	if holder := only(replicas, func(r *replica) bool { return r.Address == address }); len(holder) > 0 {
		return holder
	}
	return replicas
}

// keyFor returns a request's [nnrp.Request.Key]. The pool then has the last word, by its bound on load.
//
// A follow-up goes where the turn before it went. Any other request goes by the hash of its
// conversation's start, so that gateways agree without a word, also after a restart.
func (m *memory) keyFor(s subject, replicas []*replica) string {
	if len(s.prefixes) == 0 {
		return ""
	}
	start := s.prefixes[0]
	key := strconv.FormatUint(start, 36)
	for _, prefix := range slices.Backward(s.prefixes[1:]) {
		if last, ok := m.turns.Get(prefix); ok && isAmong(replicas, last) {
			return last
		}
	}
	first, seen := m.turns.Get(start)
	if len(s.prefixes) == 1 {
		if seen { // many callers ask the same, and soon each replica has it cached
			return ""
		}
		return place(key, replicas)
	}
	m.turns.Put(start, "") // one conversation may follow a start, and not all that share it
	switch {
	case !seen: // it began at another gateway
		return key
	case isAmong(replicas, first):
		return first
	}
	return place(key, replicas)
}

func isAmong(replicas []*replica, address string) bool {
	return slices.ContainsFunc(replicas, func(r *replica) bool { return r.Address == address })
}

// place returns the address for a new conversation: the one that the pool would choose for key,
// unless that has far more than its share of the recent ones.
func place(key string, replicas []*replica) string {
	if inUse := only(replicas, func(r *replica) bool { return !r.Ejected }); len(inUse) > 0 {
		replicas = inUse
	}
	n, total := float64(len(replicas)), 1.0
	for _, r := range replicas {
		r.placed *= 1 - 1/(recentPlaced*n)
		total += r.placed
	}
	withRoom := only(replicas, func(r *replica) bool { return r.placed+1 <= placedBound*total/n+placedSlack })
	score := func(r *replica) uint64 { return balance.Score(balance.Hash(key), balance.Hash(r.Address)) }
	chosen := slices.MaxFunc(withRoom, func(a, b *replica) int { return cmp.Compare(score(a), score(b)) })
	chosen.placed++
	return chosen.Address
}
