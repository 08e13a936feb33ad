package quic

import (
	"io"
	"time"

	"github.com/quic-go/quic-go"
)

const (
	noError quic.ApplicationErrorCode = 0
	// linger bounds the wait of Close for the peer to read what was written.
	linger = time.Second
	// silentLinger does so, with two round trips added, for a peer that acknowledges nothing meanwhile.
	silentLinger = 250 * time.Millisecond
)

// CloseWrite ends the stream behind all that was written, with no time limit. The peer then ends its own.
func (c *conn) CloseWrite() error {
	if !c.started.Load() {
		return errNoStream
	}
	_, err := c.withStream(&c.writing, func(s *quic.Stream, _ []byte) (int, error) { return 0, s.Close() }, nil)
	return err
}

// Close ends blocked calls, and waits briefly for the peer, because the close of a QUIC connection
// discards whatever the peer has not read.
func (c *conn) Close() error {
	c.closeOnce.Do(func() {
		c.cancel()
		if stream, err := c.stream(); err == nil {
			c.endStream(stream)
			c.awaitPeer(stream)
		}
		c.hangUp()
		c.release()
	})
	return nil
}

func (c *conn) hangUp() { _ = c.link.CloseWithError(noError, "") }

func (c *conn) endStream(stream *quic.Stream) {
	c.deadline.Lock()
	_ = stream.SetDeadline(time.Now()) // ends the calls that are blocked
	c.deadline.Unlock()
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = stream.Close()
}

// awaitPeer waits for the sign that the peer has read to the end of our stream. For the side that ended
// its stream first, that is the end of the other's. It then closes the connection, which is the sign for the other.
func (c *conn) awaitPeer(stream *quic.Stream) {
	before := c.link.ConnectionStats()
	defer time.AfterFunc(linger, c.hangUp).Stop()
	defer time.AfterFunc(silentLinger+2*before.SmoothedRTT, func() {
		if c.link.ConnectionStats().PacketsReceived == before.PacketsReceived {
			c.hangUp()
		}
	}).Stop()
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.peerEndedFirst {
		<-c.link.Context().Done()
		return
	}
	_ = stream.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, stream)
}
