package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/capture"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (a *app) decodeCommand() *cobra.Command {
	var isHex bool
	cmd := &cobra.Command{
		Use:   "decode [FILE]",
		Short: "Print every field of the packets in raw bytes, a hex dump or a pcap file",
		Long: `Print every field of the packets in a file or on standard input: raw bytes, a pcap or
pcapng file, or with --hex plain hex or the dump of xxd, hexdump -C, tcpdump -X or Wireshark.

A bad packet is printed with the rule that it breaks, and the exit code is then 1.
With --json the output is whole, and nnrp encode turns it back into the same bytes.`,
		Example: `  nnrp decode capture.pcapng
  xxd stream.bin | nnrp decode --hex --json`,
		Args: arguments(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			input, err := a.open(ctx, firstOf(args))
			if err != nil {
				return err
			}
			return a.decode(input, isHex)
		}),
	}
	cmd.Flags().BoolVar(&isHex, "hex", false, "the input is text: plain hex, or a dump with offsets")
	return cmd
}

func (a *app) decode(input io.Reader, isHex bool) (err error) {
	d := &decoder{app: a, isHex: isHex}
	if isHex {
		err = capture.ReadHex(asText(input), d)
	} else {
		err = capture.Read(input, d)
	}
	switch {
	case errors.Is(err, capture.ErrNotHex) && d.packets == 0:
		err = fmt.Errorf("%w (if the input is raw bytes or a pcap file, leave out --hex)", err)
	case err == nil && d.fault == nil:
		a.noteIfEmpty(d.packets)
	}
	return errors.Join(d.fault, err)
}

// noteIfEmpty speaks up where no output could pass for success, as after a failed capture.
func (a *app) noteIfEmpty(packets int) {
	if packets == 0 {
		a.notef("the input holds no packet")
	}
}

// decoder prints what package capture finds.
type decoder struct {
	*app
	isHex   bool
	packets int
	fault   error // the latest, which becomes the command's error unless another follows
}

func (d *decoder) Note(text string) { d.notef("%s", text) }

func (d *decoder) Lost(place capture.Place, err error) {
	if errors.Is(err, capture.ErrNotNNRP) && d.packets == 0 && !d.isHex {
		err = fmt.Errorf("%w (if the input is hex text, add --hex)", err)
	}
	d.fail(fmt.Errorf("%s: %w", title(d.packets+1, place), err))
}

func (d *decoder) fail(err error) {
	if d.fault != nil {
		d.report(d.fault)
	}
	d.fault = err
}

// decodedPacket is a line of decode --json.
type decodedPacket struct {
	Offset int64           `json:"offset"`
	Time   time.Time       `json:"time,omitzero"`
	From   string          `json:"from,omitempty"`
	To     string          `json:"to,omitempty"`
	Sender gen.RuntimeRole `json:"sender,omitempty"`
	packetView
	Contents fieldList `json:"contents,omitempty"`
	Rule     string    `json:"rule,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// remarkKeys are the keys of a decodedPacket that are not the packet's bytes, and that encode ignores.
var remarkKeys = []string{"offset", "time", "from", "to", "sender", "contents", "rule", "error"}

func (d *decoder) Packet(place capture.Place, p rawpacket.Packet) error {
	d.packets++
	line := decodedPacket{Offset: place.Offset, Time: place.Time.UTC(), From: place.From, To: place.To, Sender: place.Sender, packetView: viewOfBytes(p)}
	if err := p.Check(); err != nil {
		line.Rule, line.Error = rawpacket.RuleOf(err), err.Error()
		d.fail(fmt.Errorf("%s: %w", title(d.packets, place), err))
	} else {
		line.Contents = contentsOf(p)
	}
	if d.json {
		return writeJSON(d.stdout, line)
	}
	text := line.long() + line.Contents.section("contents", "  ")
	if line.Error != "" {
		text += "  BAD: " + line.Error + "\n"
	}
	_, err := fmt.Fprintf(escaper{d.stdout}, "%s: %v\n%s", title(d.packets, place), line.Type, text)
	return err
}

func title(number int, place capture.Place) string {
	text := fmt.Sprintf("packet %d at offset %d", number, place.Offset)
	if !place.Time.IsZero() {
		text += ", " + place.Time.UTC().Format("2006-01-02T15:04:05.000000Z")
	}
	if place.From != "" {
		text += fmt.Sprintf(", %s > %s", place.From, place.To)
	}
	if place.Sender != gen.RoleUnspecified {
		text += fmt.Sprintf(", from the %v", place.Sender)
	}
	return text
}
