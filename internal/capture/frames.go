package capture

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// maxFrame is the longest frame that tcpdump and Wireshark save.
const maxFrame = 256 << 10

// frames returns each frame of a capture file, and then io.EOF.
type frames func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error)

// decompressed undoes gzip, with which tcpdump and Wireshark save captures too.
func decompressed(input *bufio.Reader) (*bufio.Reader, error) {
	if magic, _ := input.Peek(2); string(magic) != "\x1f\x8b" {
		return input, nil
	}
	contents, err := gzip.NewReader(input)
	if err != nil {
		return nil, fmt.Errorf("bad gzip file: %w", err)
	}
	return bufio.NewReader(contents), nil
}

// openFrames returns nil if the input is no capture file.
func openFrames(input *bufio.Reader) (frames, error) {
	magic, _ := input.Peek(4) // an error comes again with the next read
	switch string(magic) {
	case "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d":
		file, err := pcapgo.NewReader(input)
		if err != nil {
			return nil, fmt.Errorf("bad pcap file: %w", err)
		}
		file.SetSnaplen(max(file.Snaplen(), maxFrame)) // some programs save more than the limit that they state
		return framesOf(file, file.LinkType()), nil
	case "snoo":
		file, err := pcapgo.NewSnoopReader(input)
		if err != nil {
			return nil, fmt.Errorf("bad snoop file: %w", err)
		}
		link, err := file.LinkType()
		if err != nil {
			return nil, fmt.Errorf("bad snoop file: %w", err)
		}
		return framesOf(file, *link), nil
	case "\n\r\r\n":
		file, err := pcapgo.NewNgReader(input, pcapgo.NgReaderOptions{WantMixedLinkType: true})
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

// framesOf reads a file whose frames are all from one link.
func framesOf(file gopacket.PacketDataSource, link layers.LinkType) frames {
	return func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error) {
		data, info, err := file.ReadPacketData()
		return data, info, link, err
	}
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
		frame := parseFrame(data, link)
		if frame.ErrorLayer() != nil && len(frame.Layers()) == 1 {
			n.passedFrames[fmt.Sprintf("link type %d, which could not be read", link)]++
			continue
		}
		n.add(frame, info.Timestamp)
	}
	return cmp.Or(r.err, n.end())
}
