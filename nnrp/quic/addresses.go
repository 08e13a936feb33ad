package quic

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/quic-go/quic-go"
)

// headStart is how long an address is tried before the next one is tried too (RFC 8305, section 5).
const headStart = 250 * time.Millisecond

// alternateFamilies has IPv6 and IPv4 addresses take turns, and otherwise keeps their order.
// A family that does not work then costs one head start, however many addresses it has.
func alternateFamilies(hosts []string) []string {
	isIPv6 := func(host string) bool { return strings.Contains(host, ":") }
	var preferred, others, mixed []string
	for _, host := range hosts {
		if isIPv6(host) == isIPv6(hosts[0]) {
			preferred = append(preferred, host)
		} else {
			others = append(others, host)
		}
	}
	for i := range hosts {
		for _, family := range [][]string{preferred, others} {
			if i < len(family) {
				mixed = append(mixed, family[i])
			}
		}
	}
	return mixed
}

// attempt is the outcome of dialling the address at some index.
type attempt struct {
	index int
	conn  net.Conn
	err   error
}

// answered tells whether a server spoke, if only to fail the handshake. The name's other addresses would say the same.
func (a attempt) answered() bool {
	_, failedHandshake := errors.AsType[*quic.TransportError](a.err)
	return a.err == nil || failedHandshake
}

// dialFirst returns the outcome of the first address that answers, or else the error of hosts[0].
// Each address is dialled once an earlier one has failed, or the last has had its head start.
func dialFirst(ctx context.Context, hosts []string, dial func(context.Context, string) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan attempt)
	started, running := 0, 0
	defer func() {
		cancel()
		for range running {
			if late := <-ended; late.err == nil {
				late.conn.Close()
			}
		}
	}()

	var firstErr error
	for started < len(hosts) || running > 0 {
		var nextIsDue <-chan time.Time
		if started < len(hosts) {
			go func(index int) {
				conn, err := dial(ctx, hosts[index])
				ended <- attempt{index, conn, err}
			}(started)
			started++
			running++
			nextIsDue = time.After(headStart)
		}
		select {
		case <-nextIsDue:
		case outcome := <-ended:
			running--
			if outcome.answered() || ctx.Err() != nil {
				return outcome.conn, outcome.err
			}
			if outcome.index == 0 {
				firstErr = outcome.err
			}
		}
	}
	return nil, firstErr
}
