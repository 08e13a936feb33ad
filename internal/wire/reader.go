package wire

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	smallBuffer = 4 << 10             // all that a quiet connection holds
	largeBuffer = 64 << 10            // taken from a pool while data comes fast
	nearlyFull  = smallBuffer * 3 / 4 // a carrier that strips its own framing never fills a buffer
	maxBatch    = 128
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// ReaderConfig sets a Reader's limits. Only MaxPacket is required.
type ReaderConfig struct {
	MaxPacket int
	// PassesUnknown returns packets whose type or flags are unknown, which are otherwise an error.
	PassesUnknown bool
	// Admit is asked before a large body is allocated, and may wait. If it declines, the body
	// is read past and the packet comes with BodyLen set and no Body.
	Admit func(gen.Header) bool
	// Abandoned is called when the Reader has let go of an admitted body; see Reader.Abandon.
	Abandoned func()
	// StagedSubmits reads large submits into reused memory. Their receiver calls Unstage, while the reading goes on.
	StagedSubmits bool
	// Writer, if set, is that of the same connection, whose writes acknowledge what was read.
	Writer *Writer
}

// Reader splits a stream into packets. After a read timeout it carries on where it stopped.
// Whoever holds the connection's Baton calls Next; StalledFor and Abandon are for any goroutine.
type Reader struct {
	src    io.Reader
	config ReaderConfig

	acks acks

	midPacket stopwatch // of a read that waits for the rest of a packet
	waiting   atomic.Bool
	heardAt   atomic.Int64 // when a read last brought data
	abandon   atomic.Bool

	small      []byte
	buf        []byte
	start, end int
	lastRead   int
	batch      []Packet

	large    Packet // the packet whose body is read straight into its own memory
	received int    // how much of that body has come
	inLarge  bool
	wasLarge bool // the last packet was
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader, config ReaderConfig) *Reader {
	r := &Reader{src: src, config: config, small: make([]byte, smallBuffer)}
	r.acks.send, r.acks.writer = acknowledger(src), config.Writer
	r.buf = r.small
	r.heardAt.Store(int64(Now()))
	return r
}

// DelayAcks says that the peer does not wait for TCP's acknowledgements, so the system may delay them.
func (r *Reader) DelayAcks() { r.acks.unneeded.Store(true) }

// StalledFor is how long the packet under way has brought no byte.
func (r *Reader) StalledFor() time.Duration { return r.midPacket.elapsed() }

// Abandon frees the large body under way, if any, once its next bytes come. The rest is read past,
// as if Admit had declined.
func (r *Reader) Abandon() { r.abandon.Store(true) }

// Buffered tells whether bytes were read that Next has not returned.
func (r *Reader) Buffered() bool { return r.start != r.end || r.inLarge }

// Next returns one packet or more. They are valid until the next call, but see Packet.OwnsBody.
func (r *Reader) Next() ([]Packet, error) {
	clear(r.batch)
	r.batch = r.batch[:0]
	for !r.inLarge {
		err := r.split()
		if len(r.batch) > 0 {
			return r.batch, nil // an error behind them is met again by the next call
		}
		if err == nil && !r.inLarge {
			err = r.fill()
		}
		if err != nil {
			return nil, err
		}
	}
	if err := r.finishLarge(); err != nil {
		return nil, err
	}
	r.batch = append(r.batch, r.large)
	r.large, r.inLarge, r.wasLarge = Packet{}, false, true
	return r.batch, nil
}

// split moves the whole packets in the buffer to the batch.
func (r *Reader) split() error {
	for len(r.batch) < maxBatch {
		data := r.buf[r.start:r.end]
		if len(data) < gen.HeaderSize {
			return checkMagic(data)
		}
		// The packet is built where it stays: a copy would cost more than the parsing.
		r.batch = slices.Grow(r.batch, 1)
		p := &r.batch[:len(r.batch)+1][len(r.batch)]
		header := &p.Header
		if err := header.UnmarshalBinary(data[:gen.HeaderSize]); err != nil && (!r.config.PassesUnknown || !isFramed(err)) {
			return badHeader(data, err)
		}
		size := gen.HeaderSize + int64(header.MetaLen) + int64(header.BodyLen)
		if header.MetaLen > MaxMeta || size > int64(r.config.MaxPacket) {
			return r.oversize(*header, size)
		}
		bodyAt := gen.HeaderSize + int(header.MetaLen)
		if header.BodyLen > MaxBorrowed {
			// A declared length costs nothing until a buffer's worth of it, or of the body before it, has come.
			paidFor := len(data) >= bodyAt+MaxBorrowed
			followsLarge := r.wasLarge && len(data) > bodyAt
			if len(r.batch) == 0 && (paidFor || followsLarge) {
				r.beginLarge(*header, data[gen.HeaderSize:bodyAt], data[bodyAt:min(int(size), len(data))])
			}
			return nil
		}
		if int64(len(data)) < size {
			return nil
		}
		p.Meta, p.Body = data[gen.HeaderSize:bodyAt:bodyAt], data[bodyAt:size:size]
		r.batch = r.batch[:len(r.batch)+1]
		r.start, r.wasLarge = r.start+int(size), false
	}
	return nil
}

// isFramed tells whether a header that failed with err still says where its packet ends. Its constants
// are checked, and its fields read, before these two rules.
func isFramed(err error) bool {
	broken, ok := errors.AsType[*gen.ValidationError](err)
	return ok && (broken.Rule == "type_known" || broken.Rule == "flags_known")
}

func badHeader(data []byte, err error) error {
	if mixUp := checkMagic(data); mixUp != nil {
		return mixUp
	}
	return fmt.Errorf("%w: %w", ErrProtocol, err)
}

func (r *Reader) oversize(header gen.Header, size int64) error {
	if header.MetaLen > MaxMeta {
		return fmt.Errorf("%w: %v declares %d bytes of metadata, and the limit is %d", ErrProtocol, header.Type, header.MetaLen, MaxMeta)
	}
	return fmt.Errorf("%w: %v declares %d bytes, and the limit is %d", ErrTooLarge, header.Type, size, r.config.MaxPacket)
}

// fill reads once, into the buffer that suits the recent traffic.
func (r *Reader) fill() error {
	rest := r.buf[r.start:r.end]
	isSmall := len(r.buf) == smallBuffer
	filledUp := r.end == smallBuffer && !r.wasLarge
	cutPacket := r.end >= nearlyFull && len(rest) > 0
	calmedDown := r.lastRead < nearlyFull || r.wasLarge // large bodies come in runs, and need no copy
	switch {
	case isSmall && (filledUp || cutPacket):
		r.buf = largeBuffers.Get().(*[largeBuffer]byte)[:]
	case !isSmall && len(rest) == 0 && calmedDown:
		largeBuffers.Put((*[largeBuffer]byte)(r.buf))
		r.buf = r.small
	}
	r.start, r.end = 0, copy(r.buf, rest)
	n, err := r.read(r.buf[r.end:], len(rest) > 0)
	r.end += n
	r.lastRead = n
	return err
}

func (r *Reader) read(into []byte, midPacket bool) (int, error) {
	if midPacket {
		r.midPacket.start()
		defer r.midPacket.stop()
	}
	r.acks.beforeRead()
	r.waiting.Store(true)
	n, err := r.src.Read(into)
	r.waiting.Store(false)
	if n > 0 {
		r.heardAt.Store(int64(Now()))
		r.acks.afterRead()
		return n, nil
	}
	if midPacket && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return 0, err
}

func (r *Reader) beginLarge(header gen.Header, meta, firstPart []byte) {
	r.large = Packet{Header: header, Meta: append([]byte(nil), meta...)}
	if r.config.Admit == nil || r.config.Admit(header) {
		r.abandon.Store(false)
		if r.config.StagedSubmits && header.Type == gen.MessageFrameSubmit {
			r.large.Body = stageBody(int(header.BodyLen))
		} else {
			r.large.Body = NewBody(int(header.BodyLen))
		}
		copy(r.large.Body, firstPart)
	}
	r.start += gen.HeaderSize + len(meta) + len(firstPart)
	r.received, r.inLarge = len(firstPart), true
}

func (r *Reader) finishLarge() error {
	for size := int(r.large.Header.BodyLen); r.received < size; {
		if r.large.Body != nil && r.abandon.Load() {
			r.large.Body = nil
			r.config.Abandoned()
		}
		into := r.buf[:min(len(r.buf), size-r.received)]
		if r.large.Body != nil {
			into = r.large.Body[r.received:]
		}
		n, err := r.read(into, true)
		if err != nil {
			return err
		}
		r.received += n
	}
	return nil
}
