// Package capture finds NNRP packets in what people save: raw bytes, hex, hex dumps, and pcap and pcapng
// files. Only `nnrp decode` calls it, and everything runs on the caller's goroutine.
package capture

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Place tells where a packet was found. Only Offset is known for every kind of input.
type Place struct {
	Offset   int64           // within its direction of its connection
	Time     time.Time       // when its last byte was captured
	From, To string          // host and port
	Sender   gen.RuntimeRole // where the input has two directions, and shows which is which
}

// Sink takes what [Read] finds, in the input's order.
type Sink interface {
	// Packet takes a packet, which may be invalid or cut short, and must not keep it. An error ends the reading.
	Packet(Place, rawpacket.Packet) error
	// Lost reports bytes that should have been packets.
	Lost(Place, error)
	// Note reports what was passed over, such as other traffic in a capture.
	Note(text string)
}

// ErrNotNNRP reports bytes that start no packet, nor any other protocol known here.
var ErrNotNNRP = errors.New("it is not NNRP")

// Read reads a pcap, pcapng or snoop file, or else one direction of a connection. Any may be compressed with gzip.
func Read(input io.Reader, sink Sink) error {
	r := &reader{sink: sink}
	buffered, err := decompressed(bufio.NewReader(input))
	if err != nil {
		return err
	}
	frames, err := openFrames(buffered)
	switch {
	case err != nil:
		return err
	case frames != nil:
		return r.readFrames(frames)
	}
	return r.readStream(buffered)
}

// ReadHex reads plain hex, or a dump with offsets of streams or of a network's frames.
func ReadHex(text io.Reader, sink Sink) error {
	r := &reader{sink: sink}
	isDump, text := sniffDump(text)
	if isDump {
		return r.readDump(text)
	}
	return r.readStream(newHexReader(text))
}

// reader is what the streams of one input share.
type reader struct {
	sink    Sink
	packets int
	err     error // from the sink
}

func (r *reader) emit(place Place, p rawpacket.Packet) {
	r.packets++
	if r.err == nil {
		r.err = r.sink.Packet(place, p)
	}
}

func (r *reader) readStream(input io.Reader) error {
	s := &stream{reader: r}
	for chunk := make([]byte, 64<<10); r.err == nil && !s.stopped; {
		n, err := input.Read(chunk)
		s.write(chunk[:n])
		if errors.Is(err, io.EOF) {
			s.end()
			break
		}
		if err != nil {
			return cmp.Or(r.err, err)
		}
	}
	return r.err
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
