package route

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// Resolver looks up the IP addresses of a host name.
type Resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
}

// familyResolver can also ask for IPv4 or IPv6 alone, as a [*net.Resolver] can.
type familyResolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// LookUp returns a name's records, sorted and each once. A failure says nothing about its servers,
// so the known records stay unless the DNS says that they are gone. They come with an error too.
func LookUp(ctx context.Context, resolver Resolver, host string, known []string) ([]string, error) {
	found, err := resolver.LookupHost(ctx, host)
	if err != nil && !isNotFound(err) {
		return known, err
	}
	if err != nil {
		found = nil
	}
	for _, ip := range found {
		if _, err := netip.ParseAddr(ip); err != nil {
			return known, fmt.Errorf("the resolver's answer is no IP address: %w", err)
		}
	}
	// A lookup is several queries, and net.Resolver hides the failure of one behind the answer to another.
	for _, family := range []string{"ip4", "ip6"} {
		missing := ofFamily(known, family)
		if len(missing) > 0 && len(ofFamily(found, family)) == 0 && !hasNone(ctx, resolver, family, host) {
			found = slices.Concat(found, missing)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found))), err
}

func isNotFound(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

func ofFamily(ips []string, family string) []string {
	return slices.DeleteFunc(slices.Clone(ips), func(ip string) bool {
		return netip.MustParseAddr(ip).Unmap().Is4() != (family == "ip4")
	})
}

// hasNone asks again whether a name has no record of one family. A resolver that cannot be asked is believed.
func hasNone(ctx context.Context, resolver Resolver, family, host string) bool {
	if r, ok := resolver.(*net.Resolver); ok && r != nil {
		// Otherwise it goes on to the next search domain after a failure, and reports what that one says.
		resolver = &net.Resolver{PreferGo: r.PreferGo, Dial: r.Dial, StrictErrors: true}
	}
	asker, ok := resolver.(familyResolver)
	if !ok {
		return true
	}
	_, err := asker.LookupNetIP(ctx, family, host)
	_, otherFamilyOnly := errors.AsType[*net.AddrError](err) // as in the hosts file
	return isNotFound(err) || otherFamilyOnly
}
