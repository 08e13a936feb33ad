package wire_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const maxPacket = 1 << 20

func packet(frame uint32, metaSize, bodySize int) wire.Packet {
	data := make([]byte, metaSize+bodySize)
	_, _ = rand.NewChaCha8([32]byte{byte(frame)}).Read(data)
	return wire.Packet{Header: gen.Header{Type: gen.MessageFrameSubmit, FrameID: frame}, Meta: data[:metaSize], Body: data[metaSize:]}
}

func encoded(t testing.TB, packets ...wire.Packet) (stream []byte) {
	for _, p := range packets {
		head, err := p.AppendHead(stream)
		require.NoError(t, err)
		stream = append(head, p.Body...)
	}
	return stream
}

// fragments yields a stream in pieces of random size, with read timeouts between them.
type fragments struct {
	data    []byte
	longest int
	dice    *rand.Rand
}

func fragmented(data []byte, longest int, seed uint64) *fragments {
	return &fragments{data, longest, rand.New(rand.NewPCG(seed, 0))}
}

func (f *fragments) Read(b []byte) (int, error) {
	switch {
	case len(b) == 0:
		return 0, io.ErrNoProgress // a reader that asks for nothing would spin
	case f.dice.IntN(8) == 0:
		return 0, os.ErrDeadlineExceeded
	case len(f.data) == 0:
		return 0, io.EOF
	}
	n := copy(b, f.data[:min(len(f.data), 1+f.dice.IntN(f.longest))])
	f.data = f.data[n:]
	return n, nil
}

// reencode returns the packets of src as bytes again, and the error behind them.
func reencode(t testing.TB, src io.Reader) (stream []byte, err error) {
	reader := wire.NewReader(src, wire.ReaderConfig{MaxPacket: maxPacket})
	for err == nil || os.IsTimeout(err) {
		var packets []wire.Packet
		packets, err = reader.Next()
		stream = append(stream, encoded(t, packets...)...)
	}
	return stream, err
}

func TestSizesAtTheEdgesOfTheBuffersSurviveFragmentation(t *testing.T) {
	for _, metaSize := range []int{0, 72, wire.MaxMeta - 1, wire.MaxMeta} {
		for _, bodySize := range []int{0, 1, wire.MaxMeta, wire.MaxBorrowed, wire.MaxBorrowed + 1, 64 << 10, 200_000} {
			stream := encoded(t, packet(1, 8, 3), packet(2, metaSize, bodySize), packet(3, metaSize, bodySize), packet(4, 0, 0))
			for _, longest := range []int{200, 5000, 1 << 20} {
				got, err := reencode(t, fragmented(stream, longest, 1))
				require.ErrorIs(t, err, io.EOF, "metadata %d, body %d", metaSize, bodySize)
				require.True(t, bytes.Equal(stream, got), "metadata %d, body %d", metaSize, bodySize)
			}
		}
	}
}

func TestACutAtAnyByteKeepsTheWholePacketsBeforeIt(t *testing.T) {
	first := encoded(t, packet(1, 8, 3))
	stream := append(bytes.Clone(first), encoded(t, packet(2, 16, 20))...)
	for cut := len(first) + 1; cut < len(stream); cut++ {
		got, err := reencode(t, bytes.NewReader(stream[:cut]))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Equal(t, first, got)
	}
}

// FuzzReader puts a packet of any size in front of any bytes.
func FuzzReader(f *testing.F) {
	// A large packet costs a hundred small ones, so a size is small unless the input picks one of these edges.
	metaEdges, bodyEdges := []int{0, wire.MaxMeta}, []int{0, wire.MaxMeta, wire.MaxBorrowed, 64 << 10, 128 << 10}
	near := func(edges []int, pick uint8, offset int8) int {
		if int(pick) >= len(edges) {
			pick = 0
		}
		return max(edges[pick]+int(offset), 0)
	}
	f.Add(encoded(f, packet(1, 72, 10), packet(2, 0, 0)), uint8(0), int8(0), uint8(0), int8(0), uint16(1))
	f.Add(encoded(f, packet(1, 72, 10))[:50], uint8(1), int8(0), uint8(2), int8(1), uint16(900))
	f.Add([]byte("GET / HTTP/1.1\r\n"), uint8(0), int8(32), uint8(2), int8(0), uint16(4096))
	f.Fuzz(func(t *testing.T, tail []byte, metaEdge uint8, metaOffset int8, bodyEdge uint8, bodyOffset int8, longest uint16) {
		metaSize, bodySize := min(near(metaEdges, metaEdge, metaOffset), wire.MaxMeta), near(bodyEdges, bodyEdge, bodyOffset)
		first := encoded(t, packet(1, metaSize, bodySize))
		stream := append(bytes.Clone(first), tail...)
		whole, wholeErr := reencode(t, bytes.NewReader(stream))
		require.True(t, bytes.HasPrefix(whole, first) && bytes.HasPrefix(stream, whole))
		pieces, piecesErr := reencode(t, fragmented(stream, max(int(longest)+1, len(stream)/64), uint64(bodySize)))
		require.True(t, bytes.Equal(whole, pieces))
		require.EqualError(t, piecesErr, wholeErr.Error())
	})
}

func announce(t *testing.T, metaSize, bodySize uint32) []byte {
	head, err := gen.Header{Type: gen.MessageFrameSubmit, MetaLen: metaSize, BodyLen: bodySize}.AppendBinary(nil)
	require.NoError(t, err)
	return head
}

func TestBadStreamsNameTheirFault(t *testing.T) {
	for _, c := range []struct {
		stream []byte
		want   error
	}{
		{[]byte("GET "), wire.ErrHTTP},
		{[]byte("HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\n"), wire.ErrHTTP},
		{[]byte{0x16, 3, 1, 0}, wire.ErrTLS},
		{[]byte("SSH-2.0"), wire.ErrProtocol},
		{announce(t, wire.MaxMeta+1, 0), wire.ErrProtocol},
		{announce(t, 0, maxPacket-gen.HeaderSize+1), wire.ErrTooLarge},
		{announce(t, 72, 1<<32-1), wire.ErrTooLarge},
	} {
		_, err := reencode(t, bytes.NewReader(c.stream))
		assert.ErrorIs(t, err, c.want, "%q", c.stream)
	}
}

func TestADeclaredLengthCostsNothing(t *testing.T) {
	stream := append(announce(t, 0, 60<<20), make([]byte, wire.MaxBorrowed-1)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := wire.NewReader(bytes.NewReader(stream), wire.ReaderConfig{MaxPacket: gen.MaxPacketSize, Admit: func(gen.Header) bool {
		t.Error("the budget was asked")
		return true
	}}).Next()
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// directReads counts the bytes that were asked for in amounts larger than the Reader's own buffers.
type directReads struct {
	io.Reader
	bytes int
}

func (d *directReads) Read(b []byte) (int, error) {
	n, err := d.Reader.Read(b)
	if len(b) > 64<<10 {
		d.bytes += n
	}
	return n, err
}

func TestARunOfLargeBodiesIsReadStraightIntoTheirMemory(t *testing.T) {
	var stream []byte
	for frame := range 10 {
		stream = append(stream, encoded(t, packet(uint32(frame), 8, 100_000))...)
	}
	stream = append(stream, encoded(t, packet(10, 8, 30_000), packet(11, 8, 5))...)
	src := &directReads{Reader: bytes.NewReader(stream)}
	got, err := reencode(t, src)
	require.ErrorIs(t, err, io.EOF)
	require.True(t, bytes.Equal(stream, got))
	assert.Greater(t, src.bytes, 9*(100_000-4<<10), "only the read that finds a body's header is copied")
}

func TestABodyKeepsNothingOfThePacketBehindIt(t *testing.T) {
	secret := wire.Packet{Header: gen.Header{Type: gen.MessageFrameSubmit}, Body: []byte("another session's request")}
	stream := encoded(t, packet(1, 8, 3<<20), secret)
	packets, err := wire.NewReader(bytes.NewReader(stream), wire.ReaderConfig{MaxPacket: gen.MaxPacketSize}).Next()
	require.NoError(t, err)
	body := packets[0].Body
	assert.False(t, bytes.Contains(body[len(body):cap(body)], secret.Body))
}

func TestADeclinedBodyIsReadPast(t *testing.T) {
	stream := encoded(t, packet(1, 72, 300_000), packet(2, 8, 5))
	reader := wire.NewReader(bytes.NewReader(stream), wire.ReaderConfig{MaxPacket: maxPacket, Admit: func(gen.Header) bool { return false }})
	packets, err := reader.Next()
	require.NoError(t, err)
	assert.EqualValues(t, 300_000, packets[0].Header.BodyLen)
	assert.Equal(t, packet(1, 72, 0).Meta, packets[0].Meta)
	assert.Nil(t, packets[0].Body)
	packets, err = reader.Next()
	require.NoError(t, err)
	assert.Equal(t, encoded(t, packet(2, 8, 5)), encoded(t, packets...))
}

func TestABodyWastesAnEighthAtMost(t *testing.T) {
	for size := wire.MaxBorrowed + 1; size < 2<<20; size += size / 19 {
		body := wire.NewBody(size)
		require.Len(t, body, size)
		require.LessOrEqual(t, cap(body), size+size/8)
		wire.Recycle(body)
	}
}

func TestRecyclingWhatIsNoBodyInUseDoesNothing(t *testing.T) {
	const size = 1 << 20
	for range 20 { // a sync.Pool may drop what it is given
		kept, foreign, twice := wire.NewBody(2*size), make([]byte, size), wire.NewBody(size)
		for _, body := range [][]byte{nil, kept[:size:size], kept[size:], foreign, twice, twice} {
			wire.Recycle(body)
		}
		inUse := map[*byte]bool{&kept[0]: true, &kept[size]: true, &foreign[0]: true}
		for range 3 {
			start := &wire.NewBody(size)[0]
			require.False(t, inUse[start], "the same memory has two owners")
			inUse[start] = true
		}
	}
}

func TestRecycleTakesOnlyAWholeBody(t *testing.T) {
	const size = 16 << 10
	mark := func(body []byte) []byte { return bytes.Clone(body[cap(body)-8 : cap(body)]) }
	body, other := wire.NewBody(2*size), wire.NewBody(size)
	// Even a peer that had seen another body's mark could not make a view pass for a body.
	copy(body[size:], mark(other))
	before := bytes.Clone(body[:cap(body)])
	for _, view := range [][]byte{body[: size : size+8], body[:size], body[8:], body[: size-100 : size-92], nil} {
		wire.Recycle(view)
	}
	require.Equal(t, before, body[:cap(body)])
	wire.Recycle(body)
	assert.Equal(t, make([]byte, 8), mark(body))
}

func TestBodiesReadThroughReusedMemoryAreTheReceiversOwn(t *testing.T) {
	var stream []byte
	sizes := []int{100_000, 99_000, 98_500}
	for i, size := range sizes {
		p := wire.Packet{Header: gen.Header{Type: gen.MessageFrameSubmit}, Body: bytes.Repeat([]byte{byte(i + 1)}, size)}
		head, err := p.AppendHead(stream)
		require.NoError(t, err)
		stream = append(head, p.Body...)
	}
	for _, staged := range []bool{false, true} {
		reader := wire.NewReader(bytes.NewReader(stream), wire.ReaderConfig{MaxPacket: 1 << 20, StagedSubmits: staged})
		var bodies [][]byte
		for range sizes {
			packets, err := reader.Next()
			require.NoError(t, err)
			bodies = append(bodies, wire.Unstage(packets[0].Body))
		}
		for i, body := range bodies {
			assert.True(t, bytes.Equal(bytes.Repeat([]byte{byte(i + 1)}, sizes[i]), body), "body %d was overwritten", i)
			assert.NotContains(t, string(body[len(body):cap(body)]), "\x01\x01\x01\x01", "it shows an earlier body")
		}
	}
}
