package quic

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/stretchr/testify/assert"
)

func TestAddressFamiliesTakeTurns(t *testing.T) {
	assert.Equal(t, []string{"::1", "10.0.0.1", "::2", "10.0.0.2", "::3"}, alternateFamilies([]string{"::1", "::2", "::3", "10.0.0.1", "10.0.0.2"}))
	assert.Equal(t, []string{"10.0.0.1", "::1", "::2"}, alternateFamilies([]string{"10.0.0.1", "::1", "::2"}))
}

// countedConn is a connection to a host, which is counted while it is open.
type countedConn struct {
	net.Conn
	host string
	open *atomic.Int32
}

func (c countedConn) Close() error {
	c.open.Add(-1)
	return nil
}

func TestTheFirstAddressToAnswerIsTaken(t *testing.T) {
	const rtt, patience, limit = 10 * time.Millisecond, 5 * time.Second, 6 * time.Second
	errSilent, errRefused, errCertificate := errors.New("silent"), errors.New("refused"), &quic.TransportError{}
	hosts := map[string]struct {
		after time.Duration
		err   error
	}{
		"near": {rtt, nil}, "far": {time.Second, nil}, "tied": {headStart + rtt, nil},
		"silent": {patience, errSilent}, "refusing": {rtt, errRefused}, "impostor": {rtt, errCertificate}, "stuck": {time.Hour, nil},
	}
	for name, c := range map[string]struct {
		hosts   []string
		winners []string
		err     error
		took    time.Duration
	}{
		"a quick answer":         {[]string{"near", "far"}, []string{"near"}, nil, rtt},
		"silence":                {[]string{"silent", "silent", "near"}, []string{"near"}, nil, 2*headStart + rtt},
		"a refusal":              {[]string{"refusing", "near"}, []string{"near"}, nil, 2 * rtt},
		"a slow answer":          {[]string{"far", "silent", "refusing"}, []string{"far"}, nil, time.Second},
		"two answers at once":    {[]string{"tied", "near"}, []string{"tied", "near"}, nil, headStart + rtt},
		"a failed handshake":     {[]string{"silent", "impostor", "near"}, nil, errCertificate, headStart + rtt},
		"no answer":              {[]string{"silent", "refusing"}, nil, errSilent, patience},
		"the end of the context": {[]string{"refusing", "stuck", "stuck"}, nil, context.DeadlineExceeded, limit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				var open atomic.Int32
				start := time.Now()
				conn, err := dialFirst(ctx, c.hosts, func(ctx context.Context, host string) (net.Conn, error) {
					due := time.Now().Add(hosts[host].after)
					select {
					case <-time.After(time.Until(due)):
					case <-ctx.Done():
					}
					if time.Now().Before(due) {
						return nil, ctx.Err()
					}
					if hosts[host].err != nil {
						return nil, hosts[host].err
					}
					open.Add(1)
					return countedConn{host: host, open: &open}, nil
				})
				assert.Equal(t, c.took, time.Since(start))
				assert.ErrorIs(t, err, c.err)
				if err == nil {
					assert.Contains(t, c.winners, conn.(countedConn).host)
					conn.Close()
				}
				assert.Zero(t, open.Load(), "connections left open")
			})
		})
	}
}
