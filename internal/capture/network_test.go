package capture

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// segment goes from the client, on port 1000 unless another is given.
type segment struct {
	port          layers.TCPPort
	seq           uint32
	syn, fin, udp bool
	data          []byte
	ack           uint32 // if set, it goes the other way
	saved         int    // bytes of data in the capture, if not all
}

var captureStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// captureOf returns a pcap file of IPv6 frames, one a second.
func captureOf(t *testing.T, segments ...segment) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	require.NoError(t, w.WriteFileHeader(1<<18, layers.LinkTypeIPv6))
	for i, s := range segments {
		ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolTCP, SrcIP: net.IPv6loopback, DstIP: net.IPv6loopback}
		var transport gopacket.SerializableLayer = &layers.TCP{SrcPort: cmp.Or(s.port, 1000), DstPort: gen.DefaultPort, Seq: s.seq, SYN: s.syn, FIN: s.fin}
		if s.ack != 0 {
			transport = &layers.TCP{SrcPort: gen.DefaultPort, DstPort: 1000, Seq: s.seq, ACK: true, Ack: s.ack}
		}
		if s.udp {
			ip.NextHeader, transport = layers.IPProtocolUDP, &layers.UDP{SrcPort: 1000, DstPort: gen.DefaultPort}
		}
		frame := gopacket.NewSerializeBuffer()
		require.NoError(t, gopacket.SerializeLayers(frame, gopacket.SerializeOptions{FixLengths: true}, ip, transport, gopacket.Payload(s.data)))
		saved := frame.Bytes()[:len(frame.Bytes())-len(s.data)+cmp.Or(s.saved, len(s.data))]
		info := gopacket.CaptureInfo{Timestamp: captureStart.Add(time.Duration(i) * time.Second), CaptureLength: len(saved), Length: len(frame.Bytes())}
		require.NoError(t, w.WritePacket(info, saved))
	}
	return file.Bytes()
}

// hundred is a packet of 100 bytes.
func hundred(fill byte) rawpacket.Packet {
	return rawpacket.New(gen.Header{Type: gen.MessageClose}, nil, bytes.Repeat([]byte{fill}, 60))
}

var (
	threePackets = []rawpacket.Packet{hundred('a'), hundred('b'), hundred('c')}
	threeBytes   = []byte(slices.Concat(threePackets...))
)

// firstSeq makes the sequence numbers wrap around.
const firstSeq = 1<<32 - 120

func part(from, to int) segment {
	return segment{seq: uint32(firstSeq + 1 + int64(from)), data: threeBytes[from:to]}
}

var syn = segment{seq: firstSeq, syn: true}

func TestSegmentsArePutBackTogether(t *testing.T) {
	last := part(250, 300)
	last.fin = true
	got := read(captureOf(t, syn, syn, part(0, 30), part(130, 250), part(0, 30), part(20, 140), last, last)).requireClean(t)
	require.Equal(t, threePackets, got.packets)
	assert.Equal(t, Place{Offset: 100, Time: captureStart.Add(5 * time.Second), From: "[::1]:1000", To: "[::1]:4433", Sender: gen.RoleClient}, got.places[1])
}

func TestConnectionsAreKeptApart(t *testing.T) {
	other, again := part(100, 200), segment{seq: 8, data: threeBytes[200:]}
	other.port = 1001
	got := read(captureOf(t, syn, part(0, 50), other, part(50, 100), segment{seq: 7, syn: true}, again)).requireClean(t)
	assert.Equal(t, []rawpacket.Packet{hundred('b'), hundred('a'), hundred('c')}, got.packets)
}

func TestACaptureMayStartInsideAPacket(t *testing.T) {
	got := read(captureOf(t, part(70, 102), part(102, 300)))
	assert.Equal(t, threePackets[1:], got.packets)
	assert.Equal(t, []string{"[::1]:1000 > [::1]:4433: passed over 30 bytes to reach a packet's start"}, got.notes)
	assert.Empty(t, got.lost)
}

func TestMissingBytesAreBlamedOnTheCapture(t *testing.T) {
	got := read(captureOf(t, syn, part(0, 100), part(150, 300)))
	assert.Equal(t, []rawpacket.Packet{hundred('a'), hundred('c')}, got.packets)
	assert.Equal(t, []string{"the capture lacks 50 bytes here"}, got.lost)
	assert.Equal(t, int64(200), got.places[1].Offset)

	got = read(captureOf(t, syn, part(100, 300)))
	assert.Equal(t, threePackets[1:], got.packets)
	assert.Equal(t, []string{"the capture lacks 100 bytes here"}, got.lost)

	snapped := part(0, 100)
	snapped.saved = 50
	got = read(captureOf(t, syn, snapped, part(100, 200)))
	assert.Equal(t, []rawpacket.Packet{hundred('a')[:50], hundred('b')}, got.packets)
	assert.Contains(t, fmt.Sprint(got.lost), "snapshot length")
}

func TestPacketsAfterAGapKeepTheirOrder(t *testing.T) {
	got := read(captureOf(t, syn, part(100, 200), segment{ack: part(200, 200).seq, data: hundred('r')}, part(200, 300)))
	assert.Equal(t, []rawpacket.Packet{hundred('b'), hundred('r'), hundred('c')}, got.packets)
	assert.Equal(t, gen.RoleServer, got.places[1].Sender)
}

func TestEncryptionIsNamed(t *testing.T) {
	hello, record := segment{port: 2, data: []byte("\x16\x03\x01\x02\x00\x01")}, segment{port: 3, data: []byte("\x17\x03\x03\x00\x01x")}
	assert.ErrorContains(t, read(captureOf(t, hello, record)).err, "passed over 2 TCP connections with TLS")
	assert.ErrorContains(t, read(captureOf(t, segment{udp: true, data: []byte("\xc0\x00\x00\x00\x01\x08")})).err, "QUIC, which always has TLS")
	assert.Contains(t, fmt.Sprint(readText("00000000: 1603 0102 0001 0001  ........\n").lost), "TLS")

	got := read(captureOf(t, hello, segment{port: 4, data: []byte("GET / HTTP/1.1\r\n\r\n")}, part(0, 300)))
	require.NoError(t, got.err)
	assert.Equal(t, threePackets, got.packets)
	assert.Regexp(t, "1 TCP connection with no NNRP packet.*1 TCP connection with TLS", fmt.Sprint(got.notes))
}

func TestTLSAndQUICAreBothNamed(t *testing.T) {
	got := read(captureOf(t, segment{data: []byte("\x16\x03\x01\x02\x00\x01")}, segment{udp: true, data: []byte("\xc0\x00\x00\x00\x01\x08")}))
	assert.ErrorContains(t, got.err, "1 TCP connection with TLS, and QUIC")
}

func TestBytesInNoPacketAreAccountedFor(t *testing.T) {
	for want, segments := range map[string][]segment{
		"passed over 100 bytes that the capture has only after later ones": {part(100, 300), part(0, 100)},
		"passed over 50 bytes at the end, with no packet's start":          {syn, part(0, 200), part(250, 300)},
		"passed over 60 bytes with no packet's start":                      {part(0, 300), {ack: 1, data: hundred('r')[40:]}},
	} {
		assert.Contains(t, fmt.Sprint(read(captureOf(t, segments...)).notes), want)
	}
}

func TestAWebSocketIsReadThroughAProxysTunnel(t *testing.T) {
	const connect, agreed = "CONNECT model:80 HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n"
	frame := func(f ws.Frame) string { return string(ws.MustCompileFrame(f)) }
	up := "GET / HTTP/1.1\r\nSec-WebSocket-Key: k\r\n\r\n" + frame(ws.MaskFrame(ws.NewBinaryFrame(hundred('a'))))
	down := "HTTP/1.1 101\r\nSec-WebSocket-Accept: k\r\n\r\n" + frame(ws.NewBinaryFrame(hundred('r')))
	segments := []segment{
		{data: []byte(connect)},
		{ack: 1, data: []byte(agreed)},
		{seq: uint32(len(connect)), data: []byte(up)},
		{ack: 1, seq: uint32(len(agreed)), data: []byte(down)},
	}
	assert.Equal(t, []rawpacket.Packet{hundred('a'), hundred('r')}, read(captureOf(t, segments...)).requireClean(t).packets)

	endless := segment{seq: uint32(len(connect + up)), data: []byte("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff")}
	assert.Contains(t, fmt.Sprint(read(captureOf(t, append(segments, endless)...)).lost), "the rest of this direction is passed over")
}
