package route

import (
	"cmp"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// carrierPolicies lists the carriers in the order that breaks ties, with the policies that name each.
var carrierPolicies = []struct {
	transport     gen.TransportID
	prefer, force gen.TransportPolicy
}{
	{gen.TransportIPC, gen.PolicyPreferIPC, gen.PolicyForceIPC},
	{gen.TransportQUIC, gen.PolicyPreferQUIC, gen.PolicyForceQUIC},
	{gen.TransportTCP, gen.PolicyPreferTCP, gen.PolicyForceTCP},
	{gen.TransportWebSocket, gen.PolicyPreferWebSocket, gen.PolicyForceWebSocket},
}

// Preferred is the carrier that the policy prefers or forces, if any.
func Preferred(policy gen.TransportPolicy) (transport gen.TransportID, forced bool) {
	for _, p := range carrierPolicies {
		if policy == p.prefer || policy == p.force {
			return p.transport, policy == p.force
		}
	}
	return gen.TransportUnspecified, false
}

// Forcing returns the policy that forces transport, and whether it is a carrier at all.
func Forcing(transport gen.TransportID) (gen.TransportPolicy, bool) {
	for _, p := range carrierPolicies {
		if p.transport == transport {
			return p.force, true
		}
	}
	return gen.PolicyAuto, false
}

// Carriers lists the carriers in the order that breaks ties.
func Carriers() []gen.TransportID {
	var all []gen.TransportID
	for _, p := range carrierPolicies {
		all = append(all, p.transport)
	}
	return all
}

// Rank sorts routes, given in the order of Carriers, best first: the one that the policy prefers,
// and then by their measured round trips.
func Rank[T any](routes []T, policy gen.TransportPolicy, measured func(T) (gen.TransportID, time.Duration)) {
	preferred, _ := Preferred(policy)
	cost := func(route T) time.Duration {
		if transport, rtt := measured(route); transport != preferred {
			return rtt
		}
		return -1
	}
	slices.SortStableFunc(routes, func(a, b T) int { return cmp.Compare(cost(a), cost(b)) })
}
