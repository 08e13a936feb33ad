package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (a *app) decodeCommand() *cobra.Command {
	var isHex bool
	cmd := &cobra.Command{
		Use:   "decode [FILE]",
		Short: "Print every field of the packets in a file or on standard input",
		Long: `Print every field of the packets in a file or on standard input.

At the first bad packet it gives the offset and the broken rule, and exits with 1.
With --json the output is whole, and nnrp encode turns it back into the same bytes.`,
		Example: `  nnrp decode capture.bin
  echo '{"type": "PING"}' | nnrp encode --hex | nnrp decode --hex --json`,
		Args: arguments(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			input, err := a.open(ctx, firstOf(args))
			if err != nil {
				return err
			}
			return a.decode(input, isHex)
		}),
	}
	cmd.Flags().BoolVar(&isHex, "hex", false, "the input is hex text, with any spaces, line breaks, commas and 0x")
	return cmd
}

func (a *app) decode(input io.Reader, isHex bool) error {
	if isHex {
		input = newHexReader(asText(input))
	}
	counted := &countingReader{Reader: input}
	packets := nnrp.NewPacketReader(counted)
	for number, offset := 1, int64(0); ; number++ {
		p, err := packets.Read()
		switch {
		case errors.Is(err, io.EOF):
			a.noteIfEmpty(number - 1)
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			err = fmt.Errorf("it is truncated: the input ends after %d of its bytes", counted.total-offset)
		case errors.Is(err, nnrp.ErrProtocol) && offset == 0 && !isHex:
			err = fmt.Errorf("%w (if the input is hex text, add --hex)", err)
		case errors.Is(err, errNotHex) && counted.total == 0:
			err = fmt.Errorf("%w (if the input is raw bytes, leave out --hex)", err)
		case err == nil:
			err = p.Validate()
		}
		if err != nil {
			return fmt.Errorf("packet %d at offset %d: %w", number, offset, err)
		}
		if err := a.printPacket(p, number, offset); err != nil {
			return err
		}
		offset += int64(gen.HeaderSize + len(p.Meta) + len(p.Body))
	}
}

// noteIfEmpty speaks up where no output could pass for success, as after a failed capture.
func (a *app) noteIfEmpty(packets int) {
	if packets == 0 {
		a.notef("the input holds no packet")
	}
}

func (a *app) printPacket(p nnrp.Packet, number int, offset int64) error {
	if a.json {
		return writeJSON(a.stdout, struct {
			Offset int64 `json:"offset"`
			packetView
		}{offset, viewOf(p)})
	}
	_, err := fmt.Fprintf(a.stdout, "packet %d at offset %d: %v\n%s", number, offset, p.Header.Type, viewOf(p).long())
	return err
}

type countingReader struct {
	io.Reader
	total int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.total += int64(n)
	return n, err
}
