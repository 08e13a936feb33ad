package capture

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// frames returns each frame of a capture file, and then io.EOF.
type frames func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error)

// openFrames returns nil if the input is no capture file.
func openFrames(input *bufio.Reader) (frames, error) {
	magic, _ := input.Peek(4) // an error comes again with the next read
	switch string(magic) {
	case "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d":
		file, err := pcapgo.NewReader(input)
		if err != nil {
			return nil, fmt.Errorf("bad pcap file: %w", err)
		}
		return func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error) {
			data, info, err := file.ReadPacketData()
			return data, info, file.LinkType(), err
		}, nil
	case "\n\r\r\n":
		file, err := pcapgo.NewNgReader(input, pcapgo.NgReaderOptions{WantMixedLinkType: true, SkipUnknownVersion: true})
		if err != nil {
			return nil, fmt.Errorf("bad pcapng file: %w", err)
		}
		return func() (data []byte, info gopacket.CaptureInfo, link layers.LinkType, err error) {
			data, info, err = file.ReadPacketData()
			if err == nil {
				link, _ = info.AncillaryData[0].(layers.LinkType)
			}
			return data, info, link, err
		}, nil
	}
	return nil, nil
}

func (r *reader) readFrames(next frames) error {
	n := newNetwork(r)
	for number := 1; r.err == nil; number++ {
		data, info, link, err := next()
		if errors.Is(err, io.EOF) && info.CaptureLength == 0 {
			break
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the capture file is cut short")
		}
		if err != nil {
			return errors.Join(n.end(), fmt.Errorf("frame %d: %w", number, err))
		}
		n.snapped = n.snapped || info.CaptureLength < info.Length
		n.add(parseFrame(data, link), info.Timestamp)
	}
	return cmp.Or(r.err, n.end())
}

func parseFrame(data []byte, link layers.LinkType) gopacket.Packet {
	if link == layers.LinkTypeIPv4 || link == layers.LinkTypeIPv6 {
		link = layers.LinkTypeRaw // gopacket has no decoder for these two
	}
	return gopacket.NewPacket(data, link, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
}

// guessFrame parses a frame from a dump, which does not say what link it is from. It returns nil
// unless the frame carries TCP or UDP.
func guessFrame(data []byte) gopacket.Packet {
	for _, link := range []layers.LinkType{layers.LinkTypeEthernet, layers.LinkTypeLinuxSLL, layers.LinkTypeLinuxSLL2, layers.LinkTypeNull, layers.LinkTypeRaw} {
		if frame := parseFrame(data, link); frame.TransportLayer() != nil {
			return frame
		}
	}
	return nil
}
