package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type stack = []gopacket.SerializableLayer

func serialize(t testing.TB, all ...gopacket.SerializableLayer) []byte {
	frame := gopacket.NewSerializeBuffer()
	require.NoError(t, gopacket.SerializeLayers(frame, gopacket.SerializeOptions{FixLengths: true}, all...))
	return frame.Bytes()
}

// pcapOf returns a pcap file of frames, one a second.
func pcapOf(t testing.TB, link layers.LinkType, frames ...[]byte) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	require.NoError(t, w.WriteFileHeader(100, link)) // less than its frames have
	for i, frame := range frames {
		info := gopacket.CaptureInfo{Timestamp: captureStart.Add(time.Duration(i) * time.Second), CaptureLength: len(frame), Length: len(frame)}
		require.NoError(t, w.WritePacket(info, frame))
	}
	return file.Bytes()
}

func ethernet(next layers.EthernetType) *layers.Ethernet {
	return &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: next}
}

// ipv4 is from host 1 to host 2 of the network 10.0.subnet.0.
func ipv4(subnet byte, next layers.IPProtocol) *layers.IPv4 {
	return &layers.IPv4{Version: 4, Protocol: next, SrcIP: net.IP{10, 0, subnet, 1}, DstIP: net.IP{10, 0, subnet, 2}}
}

func ipv6(next layers.IPProtocol) *layers.IPv6 {
	return &layers.IPv6{Version: 6, NextHeader: next, SrcIP: net.IPv6loopback, DstIP: net.IPv6loopback}
}

func udp(port layers.UDPPort) *layers.UDP { return &layers.UDP{SrcPort: 50000, DstPort: port} }

// innerPacket is an IP packet from 10.0.1.1:1000 that holds threePackets.
func innerPacket(t testing.TB) gopacket.Payload {
	return serialize(t, ipv4(1, layers.IPProtocolTCP), &layers.TCP{SrcPort: 1000, DstPort: 4433}, gopacket.Payload(threeBytes))
}

func TestTCPIsFoundInsideAnyTunnel(t *testing.T) {
	overIP := ethernet(layers.EthernetTypeIPv4)
	overUDP := stack{overIP, ipv4(9, layers.IPProtocolUDP)}
	overGRE := stack{overIP, ipv4(9, layers.IPProtocolGRE)}
	vxlan := slices.Concat(overUDP, stack{udp(4789), &layers.VXLAN{ValidIDFlag: true}})
	for name, outer := range map[string]stack{
		"two VLANs":      {ethernet(layers.EthernetTypeQinQ), &layers.Dot1Q{Type: layers.EthernetTypeDot1Q}, &layers.Dot1Q{Type: layers.EthernetTypeIPv4}},
		"MPLS":           {ethernet(layers.EthernetTypeMPLSUnicast), &layers.MPLS{StackBottom: true}},
		"IP in IP":       {overIP, ipv4(9, layers.IPProtocolIPv4)},
		"IP in IPv6":     {ethernet(layers.EthernetTypeIPv6), ipv6(layers.IPProtocolIPv4)},
		"GRE":            slices.Concat(overGRE, stack{&layers.GRE{Protocol: layers.EthernetTypeIPv4}}),
		"ERSPAN":         slices.Concat(overGRE, stack{&layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: true}, &layers.ERSPANII{Version: 1}, overIP}),
		"VXLAN":          slices.Concat(vxlan, stack{overIP}),
		"VXLAN in VXLAN": slices.Concat(vxlan, vxlan, stack{overIP}),
		"Linux's VXLAN":  slices.Concat(overUDP, stack{udp(8472), &layers.VXLAN{ValidIDFlag: true}, overIP}),
		"Geneve":         slices.Concat(overUDP, stack{udp(6081), &layers.Geneve{Protocol: layers.EthernetTypeIPv4}}),
		"GTP":            slices.Concat(overUDP, stack{udp(2152), &layers.GTPv1U{Version: 1, ProtocolType: 1, MessageType: 255}}),
	} {
		frame := serialize(t, append(outer, innerPacket(t))...)
		for _, got := range []*found{read(pcapOf(t, layers.LinkTypeEthernet, frame)), readText(hex.Dump(frame))} {
			require.Equal(t, threePackets, got.requireClean(t, name).packets, name)
			assert.Equal(t, "10.0.1.1:1000", got.places[0].From, name)
		}
	}
}

// fragmentsOf cuts a VXLAN datagram around innerPacket into three IP packets.
func fragmentsOf(t testing.TB, version int) (packets [][]byte) {
	const size = 128
	datagram := serialize(t, udp(4789), &layers.VXLAN{ValidIDFlag: true}, ethernet(layers.EthernetTypeIPv4), innerPacket(t))
	for i, data := range slices.Collect(slices.Chunk(datagram, size)) {
		offset, more := uint16(i*size/8), (i+1)*size < len(datagram)
		v4 := ipv4(9, layers.IPProtocolUDP)
		v4.FragOffset = offset
		if more {
			v4.Flags = layers.IPv4MoreFragments
		}
		headers := map[int]stack{
			4: {v4},
			6: {ipv6(layers.IPProtocolIPv6Fragment), &layers.IPv6Fragment{NextHeader: layers.IPProtocolUDP, FragmentOffset: offset, MoreFragments: more}},
		}
		packets = append(packets, serialize(t, append(headers[version], gopacket.Payload(data))...))
	}
	require.Len(t, packets, 3)
	return packets
}

func TestFragmentsAreJoinedOrReported(t *testing.T) {
	for _, version := range []int{4, 6} {
		f := fragmentsOf(t, version)
		assert.Equal(t, threePackets, read(pcapOf(t, layers.LinkTypeRaw, f[2], f[0], f[0], f[1])).requireClean(t).packets)
		assert.Equal(t, threePackets, readText(hex.Dump(f[0])+hex.Dump(f[1])+hex.Dump(f[2])).requireClean(t).packets)

		got := read(pcapOf(t, layers.LinkTypeRaw, f[0], f[2]))
		assert.Equal(t, []string{"passed over 1 IP packet whose fragments are not all in the capture"}, got.notes)

		halfAMinute := slices.Repeat([][]byte{f[0]}, 31)
		got = read(pcapOf(t, layers.LinkTypeRaw, append(halfAMinute, f[1], f[2])...))
		assert.Empty(t, got.packets, "the id may be another packet's by then")
		assert.Contains(t, fmt.Sprint(got.notes), "2 IP packets")
	}
}

func TestWaitingFragmentsAreBounded(t *testing.T) {
	const packets = 3000
	f, payload := &newNetwork(nil).fragments, layers.BaseLayer{Payload: make([]byte, 60_000)}
	for id := range uint32(packets) {
		f.join(gopacket.Flow{}, &layers.IPv6Fragment{BaseLayer: payload, MoreFragments: true, Identification: id}, captureStart)
		require.LessOrEqual(t, len(f.waiting)*len(payload.Payload), maxFragmentBytes)
	}
	assert.Equal(t, packets, f.incomplete())
}

func TestEveryFrameWithoutTCPIsAccountedFor(t *testing.T) {
	overIP := ethernet(layers.EthernetTypeIPv4)
	call := serialize(t, overIP, innerPacket(t))
	arp := serialize(t, ethernet(layers.EthernetTypeARP), gopacket.Payload("\x00\x01\x08\x00\x06\x04\x00\x01"))
	datagram := serialize(t, overIP, ipv4(9, layers.IPProtocolUDP), udp(51820), gopacket.Payload("sealed"))
	ping := serialize(t, overIP, ipv4(9, layers.IPProtocolICMPv4), &layers.ICMPv4{})
	syn := serialize(t, overIP, ipv4(9, layers.IPProtocolTCP), &layers.TCP{SYN: true})

	got := read(pcapOf(t, layers.LinkTypeEthernet, arp, datagram, call, datagram, ping, syn, call[:40], serialize(t, ethernet(0x88b5))))
	assert.Equal(t, threePackets, got.packets)
	assert.Equal(t, []string{
		"passed over 1 TCP connection with no NNRP packet",
		"passed over 1 frame of ARP",
		"passed over 1 frame of Ethernet with cut or unknown contents",
		"passed over 1 frame of ICMPv4",
		"passed over 1 frame of TCP with cut or unknown contents",
		"passed over 2 frames of UDP",
	}, got.notes)

	const nflog = 239
	assert.Equal(t, []string{"passed over 1 frame of link type 239, which could not be read"}, read(pcapOf(t, nflog, call)).notes)

	got = readText(hex.Dump(arp) + hex.Dump(call) + hex.Dump(ping))
	assert.Equal(t, threePackets, got.packets)
	assert.Equal(t, []string{"passed over 2 frames of neither TCP nor UDP"}, got.notes)

	got = readText(hex.Dump(call[:len(call)-100]))
	assert.Equal(t, threePackets[:2], got.packets)
	assert.Equal(t, []string{"the capture saved only the start of some frames"}, got.notes)
}

func TestGzipAndSnoopFiles(t *testing.T) {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(sample(t, "call.pcapng"))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	assert.Equal(t, call, read(compressed.Bytes()).requireClean(t).types())
	assert.ErrorContains(t, read(compressed.Bytes()[:compressed.Len()-100]).err, "cut short")

	// RFC 1761: version 2 and Ethernet, and then a record's three lengths, its drops and its time.
	frame := serialize(t, ethernet(layers.EthernetTypeIPv4), innerPacket(t))
	size := uint32(len(frame))
	snoop, err := binary.Append([]byte("snoop\x00\x00\x00"), binary.BigEndian, []uint32{2, 4, size, size, 24 + size, 0, 0, 0})
	require.NoError(t, err)
	assert.Equal(t, threePackets, read(append(snoop, frame...)).requireClean(t).packets)
}
