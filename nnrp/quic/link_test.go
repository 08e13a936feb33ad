package quic

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// path is a UDP link in memory between a client and a server, for a test on a fake clock.
type path struct {
	t     *testing.T
	rate  int           // bytes a second, each way
	rtt   time.Duration // with nothing queued
	queue time.Duration // a datagram that would wait longer than this is lost
	fits  int           // a longer datagram is lost, without a word

	mu      sync.Mutex
	ends    [2]*port
	cut     bool
	longest [2]int // of the datagrams that each side has got through
}

const clientSide, serverSide = 0, 1

// The bytes that IP and UDP add to a datagram.
const ipv4Headers, ipv6Headers = 28, 48

type datagram struct {
	data []byte
	due  time.Time
}

// port is one end of a path.
type port struct {
	net.PacketConn // nil: quic-go calls only the methods below
	path           *path
	side           int
	inbox          chan datagram
	busyUntil      time.Time
	reads          coalescer
	closed         context.Context
	close          context.CancelFunc
}

func (p *path) open(side int) *port {
	end := &port{path: p, side: side, inbox: make(chan datagram, 1<<14)}
	end.closed, end.close = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends[side] = end
	return end
}

func (p *path) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
}

func addressOf(side int) net.Addr { return &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1 + side} }

func (e *port) LocalAddr() net.Addr             { return addressOf(e.side) }
func (e *port) SetReadBuffer(int) error         { return nil }
func (e *port) SetWriteBuffer(int) error        { return nil }
func (e *port) SetReadDeadline(time.Time) error { return e.Close() } // only a closing transport sets one

// SyscallConn lets quic-go believe that it has forbidden fragments, without which it does not probe the MTU.
func (e *port) SyscallConn() (syscall.RawConn, error) { return obligingSocket{}, nil }

// obligingSocket accepts every socket option.
type obligingSocket struct{ syscall.RawConn }

func (obligingSocket) Control(func(uintptr)) error { return nil }

func (e *port) Close() error {
	e.close()
	return nil
}

func (e *port) WriteTo(b []byte, _ net.Addr) (int, error) {
	p := e.path
	p.mu.Lock()
	defer p.mu.Unlock()
	if wait := max(time.Until(e.busyUntil), 0); !p.cut && wait <= p.queue && len(b) <= p.fits {
		p.longest[e.side] = max(p.longest[e.side], len(b))
		e.busyUntil = time.Now().Add(wait + time.Duration(len(b))*time.Second/time.Duration(p.rate))
		p.ends[1-e.side].inbox <- datagram{bytes.Clone(b), e.busyUntil.Add(p.rtt / 2).Truncate(250 * time.Microsecond)} // a network card delivers in batches
	}
	return len(b), nil
}

func (e *port) ReadFrom(b []byte) (int, net.Addr, error) {
	var d datagram
	select {
	case d = <-e.inbox:
	case <-e.closed.Done():
		return 0, nil, net.ErrClosed
	}
	if time.Until(d.due) > 0 { // a socket would have been emptied
		e.reads.count(0, true)
		e.reads.wait()
		select {
		case <-time.After(time.Until(d.due)):
		case <-e.closed.Done():
			return 0, nil, net.ErrClosed
		}
	}
	e.reads.count(1, false)
	return copy(b, d.data), addressOf(1 - e.side), nil
}

func (p *path) listen(config *tls.Config) net.Listener {
	settings, _ := Carrier{}.config(1)
	end := p.open(serverSide)
	listener, err := listenOn(end, &end.reads, config, settings)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

// pair returns both ends of a connection with the default settings, whose stream is open.
func (p *path) pair(listener net.Listener) (client, server net.Conn) {
	settings, _ := Carrier{}.config(noStreams)
	end := p.open(clientSide)
	client, err := dialOn(p.t.Context(), end, &end.reads, listener.Addr(), &tls.Config{InsecureSkipVerify: true}, settings)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { client.Close() })
	server, err = listener.Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { server.Close() })
	p.move(client, server, 1)
	return client, server
}

// move sends size bytes, and returns how long they took.
func (p *path) move(from, to net.Conn, size int) time.Duration {
	start := time.Now()
	go from.Write(make([]byte, size)) //nolint:errcheck // the read fails too
	_, err := io.CopyN(io.Discard, to, int64(size))
	require.NoError(p.t, err)
	return time.Since(start)
}

func onPath(t *testing.T, rate int, test func(t *testing.T, p *path, config *tls.Config)) {
	config := rustpeer.NewCert(t).ServerConfig()
	synctest.Test(t, func(t *testing.T) {
		const rtt = 50 * time.Millisecond
		test(t, &path{t: t, rate: rate, rtt: rtt, fits: 1500 - ipv4Headers, queue: max(rtt, 20_000*time.Second/time.Duration(rate))}, config)
	})
}

// Without the coalescer the answer is slow. With it, quic-go acknowledges a burst at a time only if its
// reader has queued the burst before the connection's goroutine looks. The fake clock does not order
// two goroutines that run in the same instant, so the test gives them one processor.
func TestALargeBodyFillsALongLinkAndSoDoesItsAnswer(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const rate, size = 12_500_000, 8 << 20
	onPath(t, rate, func(t *testing.T, p *path, config *tls.Config) {
		filled := func(from, to net.Conn) float64 {
			p.move(from, to, size) // the windows grow
			took := p.move(from, to, size) - p.rtt/2
			return size / took.Seconds() / rate
		}
		client, server := p.pair(p.listen(config))
		assert.Greater(t, filled(client, server), 0.95, "the upload")
		assert.Greater(t, filled(server, client), 0.95, "its answer")
	})
}

func TestDatagramsFitATunnelAndGrowToFillAnyPath(t *testing.T) {
	const shortfall = 32 // quic-go ends its search near the limit
	for _, fits := range []int{1280 - ipv6Headers, 1280 - ipv4Headers, 1420 - ipv6Headers, 1500 - ipv6Headers} {
		onPath(t, 1e6, func(t *testing.T, p *path, config *tls.Config) {
			p.fits = fits
			client, server := p.pair(p.listen(config))
			for range 20 {
				p.move(client, server, 50_000)
				p.move(server, client, 50_000)
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			assert.GreaterOrEqual(t, min(p.longest[clientSide], p.longest[serverSide]), fits-shortfall, "of %d", fits)
		})
	}
}

func TestCloseWriteLosesNothingOnASlowLink(t *testing.T) {
	onPath(t, 8000, func(t *testing.T, p *path, config *tls.Config) {
		client, server := p.pair(p.listen(config))
		sent := bytes.Repeat([]byte("0123456"), 150_000)
		var serving sync.WaitGroup
		defer serving.Wait()
		serving.Go(func() {
			defer server.Close()
			_, err := server.Write(sent)
			assert.NoError(t, err)
			assert.NoError(t, server.(*conn).CloseWrite())
			last, err := io.ReadAll(server)
			assert.NoError(t, err)
			assert.Equal(t, "goodbye", string(last))
		})
		first := make([]byte, len(sent)-1000)
		_, err := io.ReadFull(client, first)
		require.NoError(t, err)
		time.Sleep(time.Minute) // the server has long ended its stream
		rest, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, append(first, rest...)))
		_, err = client.Write([]byte("goodbye"))
		require.NoError(t, err)
		client.Close()
	})
}

func TestCloseIsBrief(t *testing.T) {
	for _, cut := range []bool{false, true} {
		onPath(t, 1e6, func(t *testing.T, p *path, config *tls.Config) {
			client, _ := p.pair(p.listen(config))
			go client.Write(make([]byte, 1<<20)) //nolint:errcheck // more than the server, which reads nothing, gives credit for
			p.setCut(cut)
			time.Sleep(time.Second)
			start := time.Now()
			client.Close()
			assert.LessOrEqual(t, time.Since(start), map[bool]time.Duration{false: linger, true: linger / 2}[cut])
		})
	}
}

func TestBothEndsNoticeAPeerThatVanishes(t *testing.T) {
	onPath(t, 1e6, func(t *testing.T, p *path, config *tls.Config) {
		client, server := p.pair(p.listen(config))
		time.Sleep(5 * time.Minute) // an idle link lives
		go func() {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = server.Write([]byte("token"))
			}
		}()
		p.setCut(true)
		start := time.Now()
		for _, end := range []net.Conn{client, server} {
			_, err := end.Read(make([]byte, 1))
			assert.ErrorAs(t, err, new(*quic.IdleTimeoutError))
			assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		}
		assert.LessOrEqual(t, time.Since(start), defaultKeepAlive+defaultIdleTimeout)
		time.Sleep(2 * time.Second) // for the writer to end
	})
}

func TestARestartedServerResetsItsOldClients(t *testing.T) {
	fromCallback := func(config *tls.Config) *tls.Config {
		return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }}
	}
	setups := []func(*tls.Config) *tls.Config{(*tls.Config).Clone}
	if runtime.GOOS == "linux" {
		setups = append(setups, fromCallback)
	}
	for _, setup := range setups {
		onPath(t, 1e6, func(t *testing.T, p *path, config *tls.Config) {
			listener := p.listen(setup(config))
			client, server := p.pair(listener)
			p.setCut(true) // it dies without a word
			listener.Close()
			server.Close()
			p.listen(setup(config))
			p.setCut(false)

			start := time.Now()
			_, err := client.Write(make([]byte, gen.HeaderSize))
			require.NoError(t, err)
			_, err = client.Read(make([]byte, 1))
			assert.ErrorIs(t, err, syscall.ECONNRESET)
			assert.Less(t, time.Since(start), 2*p.rtt)
		})
	}
}

func TestResetKeysDifferByCertificateAndAddress(t *testing.T) {
	config := rustpeer.NewCert(t).ServerConfig()
	key := resetKey(config, addressOf(0))
	assert.NotEqual(t, key, resetKey(config, addressOf(1)))
	assert.NotEqual(t, key, resetKey(rustpeer.NewCert(t).ServerConfig(), addressOf(0)))
}

func TestWindowsGrowWithinTheirBudgetAndGiveItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = sharedWindows * defaultWindow
		budget := &windowBudget{free: total}
		ctx, closeAll := context.WithCancel(t.Context())
		grown := map[uint64]int{}
		for range 1000 {
			window := uint64(firstWindow)
			for window < defaultWindow && budget.take(ctx, window) {
				window *= 2
			}
			grown[window]++
		}
		assert.Greater(t, grown[defaultWindow], 30)
		assert.Greater(t, 1000-grown[firstWindow], 150)
		assert.Less(t, budget.free, uint64(total/32))
		closeAll()
		synctest.Wait()
		assert.EqualValues(t, total, budget.free)
	})
}
