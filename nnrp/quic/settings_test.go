package quic

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACarriersTimesSetHowSoonItPingsAndGivesUp(t *testing.T) {
	onPath(t, 1e6, func(t *testing.T, p *path, config *tls.Config) {
		settings, err := Carrier{IdleTimeout: 6 * time.Second, KeepAlive: 500 * time.Millisecond}.config(noStreams)
		require.NoError(t, err)
		listener, end := p.listen(config), p.open(clientSide)
		client, err := dialOn(t.Context(), end, &end.reads, listener.Addr(), &tls.Config{InsecureSkipVerify: true}, settings)
		require.NoError(t, err)
		defer client.Close()
		server, err := listener.Accept()
		require.NoError(t, err)
		defer server.Close()
		p.move(client, server, 1)

		link := client.(*conn).link
		before := link.ConnectionStats().PacketsSent
		time.Sleep(time.Minute)
		assert.Greater(t, link.ConnectionStats().PacketsSent-before, uint64(90))

		p.setCut(true)
		start := time.Now()
		_, err = client.Read(make([]byte, 1))
		require.ErrorAs(t, err, new(*quic.IdleTimeoutError))
		assert.InDelta(t, 6, time.Since(start).Seconds(), 1)
	})
}
