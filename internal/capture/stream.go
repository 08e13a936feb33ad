package capture

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// errTLS is the cause when a stream is encrypted.
var errTLS = errors.New("TLS hides the packets: capture a plaintext address, or see them with `nnrp call --trace`")

// stream cuts one direction of a connection into packets.
type stream struct {
	*reader
	place   Place // of the first byte in pending
	pending bytes.Buffer
	reverse *stream // the other direction, if the input has it

	// A captured stream may be of another protocol, or start or resume inside a packet. So it
	// seeks a valid header, where any other stream stops at the first bytes that are not one.
	captured, seeking, stopped bool

	passed     int64 // bytes since it began to seek
	found      bool  // it has held a packet
	unreported error // a gap before the first packet, which matters only if one comes
}

func (s *stream) write(data []byte) {
	if s.stopped {
		return
	}
	s.pending.Write(data)
	for !s.stopped {
		atPacket := !s.seeking || s.seek()
		if !atPacket || s.pending.Len() < gen.HeaderSize {
			break
		}
		p := rawpacket.Packet(s.pending.Bytes())
		size, err := p.Size()
		switch {
		case !startsPacket(p):
			s.sink.Lost(s.place, notAPacket(p))
			s.loseTrack(1)
		case err != nil:
			s.deliver(p[:gen.HeaderSize])
			s.loseTrack(gen.HeaderSize)
		case len(p) < size:
			return
		default:
			s.deliver(p[:size])
			s.advance(size)
		}
	}
}

func (s *stream) advance(n int) {
	s.pending.Next(n)
	s.place.Offset += int64(n)
}

func (s *stream) loseTrack(n int) {
	s.advance(n)
	s.seeking, s.stopped = s.captured, !s.captured
}

// seek passes over bytes up to the next valid header, and reports whether it found one.
func (s *stream) seek() bool {
	data, at := s.pending.Bytes(), 0
	for {
		next := bytes.Index(data[at:], []byte(gen.Magic))
		if next < 0 {
			at = max(at, len(data)-len(gen.Magic))
			break
		}
		at += next
		if len(data)-at < gen.HeaderSize {
			break
		}
		// Where nothing was passed over, a bad header is the sender's doing and is worth showing.
		if s.place.Offset+int64(at) == 0 || new(gen.Header).UnmarshalBinary(data[at:][:gen.HeaderSize]) == nil {
			s.seeking = false
			break
		}
		at++
	}
	s.advance(at)
	s.passed += int64(at)
	if !s.seeking {
		s.notePassed(s.passed, "to reach a packet's start")
		s.passed = 0
	}
	return !s.seeking
}

func (s *stream) notePassed(size int64, why string) {
	if size > 0 {
		s.sink.Note(fmt.Sprintf("%s > %s: passed over %s %s", s.place.From, s.place.To, count(int(size), "byte"), why))
	}
}

func (s *stream) deliver(p rawpacket.Packet) {
	if !s.found && s.unreported != nil {
		s.sink.Lost(s.place, s.unreported)
	}
	s.found = true
	info := p.Type().Info()
	showsSender := info != nil && info.FromClient != info.FromServer
	if showsSender && s.reverse != nil && s.place.Sender == gen.RoleUnspecified {
		s.setClient(info.FromClient)
	}
	s.emit(s.place, p)
}

// setClient says which of the two directions is the client's.
func (s *stream) setClient(isClient bool) {
	s.place.Sender, s.reverse.place.Sender = gen.RoleServer, gen.RoleClient
	if isClient {
		s.place.Sender, s.reverse.place.Sender = gen.RoleClient, gen.RoleServer
	}
}

// skip goes on after missing bytes.
func (s *stream) skip(missing int, cause error) {
	s.end()
	if s.found {
		s.sink.Lost(s.place, cause)
	} else {
		s.unreported = cause
	}
	s.place.Offset += int64(missing)
	s.seeking = true
}

// end shows what there is of an unfinished packet.
func (s *stream) end() {
	switch rest := s.pending.Bytes(); {
	case len(rest) == 0 || s.stopped:
	case s.seeking:
		s.passed += int64(len(rest))
	case len(rest) >= gen.HeaderSize:
		s.deliver(rest)
	case wire.HasMagic(rest) || bytes.HasPrefix([]byte(gen.Magic), rest):
		s.sink.Lost(s.place, fmt.Errorf("it is truncated: the input ends after %d of its bytes", len(rest)))
	default:
		s.sink.Lost(s.place, notAPacket(rest))
	}
	s.advance(s.pending.Len())
}

// startsPacket also takes a header whose only fault is its magic, so that its fields can be shown.
func startsPacket(data []byte) bool {
	return wire.HasMagic(data) || new(gen.Header).UnmarshalBinary(append([]byte(gen.Magic), data[len(gen.Magic):gen.HeaderSize]...)) == nil
}

func notAPacket(data []byte) error {
	magic := gen.Magic
	switch start := data[:min(len(data), len(magic))]; {
	case isTLS(data):
		return errTLS
	case isHTTP(data):
		return errors.New("it is HTTP: the packets of a WebSocket can be read from a pcap file that holds its start")
	case string(start) == string([]byte{magic[1], magic[0], magic[3], magic[2]}), string(start) == string([]byte{magic[3], magic[2], magic[1], magic[0]}):
		return errors.New("its bytes are swapped, as in a dump of words: make the dump with `hexdump -C` or `xxd`")
	default:
		return fmt.Errorf("%w: it starts with %q, not %q", ErrNotNNRP, start, magic)
	}
}

// isTLS knows a record of any type, since a capture may begin after the handshake.
func isTLS(data []byte) bool {
	const changeCipherSpec, applicationData, major, lastMinor = 20, 23, 3, 4
	if len(data) < 3 {
		return false
	}
	isRecordType := data[0] >= changeCipherSpec && data[0] <= applicationData
	return isRecordType && data[1] == major && data[2] <= lastMinor
}

func isHTTP(data []byte) bool { return len(data) >= len(gen.Magic) && wire.LooksLikeHTTP(data) }
