package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPacketJSON allows for the largest body in spaced hex.
const maxPacketJSON = 4 * gen.MaxPacketSize

func (a *app) encodeCommand() *cobra.Command {
	var form encodeFlags
	cmd := &cobra.Command{
		Use:   "encode [FILE]",
		Short: "Turn the JSON of nnrp decode back into packets",
		Long: `Turn the JSON of nnrp decode back into packets.

The input is objects one after another, or arrays of them. Only "type" is required: a field
left out is zero, and a length left out is filled in. The body is hex in "body", or text in
"body_text". A packet that breaks a rule is an error, unless --invalid is given.`,
		Example: `  nnrp decode --json capture.bin | nnrp encode > copy.bin
  echo '{"type": "PARTIAL_RESULT", "session_id": 1, "frame_id": 1,
         "metadata": {"operation_id": 7}, "body_text": "hi"}' | nnrp encode --hex
  echo '{"type": "CANCEL", "metadata": {"reserved_24": 1}}' | nnrp encode --invalid > bad.bin`,
		Args: arguments(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			input, err := a.open(ctx, firstOf(args))
			if err != nil {
				return err
			}
			form.hex = form.hex || a.stdoutIsTerminal
			return a.encode(input, form)
		}),
	}
	cmd.Flags().BoolVar(&form.hex, "hex", false, "write a line of hex for each packet, as it does on a terminal")
	cmd.Flags().BoolVar(&form.invalid, "invalid", false, "write a packet as given, even if it breaks a rule or its lengths are wrong")
	return cmd
}

type encodeFlags struct{ hex, invalid bool }

func (a *app) encode(input io.Reader, form encodeFlags) error {
	limited := &io.LimitedReader{R: bufio.NewReader(asText(input))}
	values := json.NewDecoder(limited)
	for number := 1; ; {
		limited.N = maxPacketJSON
		objects, err := nextObjects(values)
		if err != nil && limited.N == 0 {
			err = fmt.Errorf("a JSON value is longer than %d MiB", maxPacketJSON>>20)
		}
		if errors.Is(err, io.EOF) {
			a.noteIfEmpty(number - 1)
			return nil
		}
		for ; err == nil && len(objects) > 0; objects = objects[1:] {
			if err = a.encodeOne(objects[0], form); err == nil {
				number++
			}
		}
		if err != nil {
			return fmt.Errorf("packet %d: %w", number, err)
		}
	}
}

// nextObjects returns the next value or, if that is an array, its elements.
func nextObjects(values *json.Decoder) (objects []json.RawMessage, err error) {
	var value json.RawMessage
	if err := values.Decode(&value); err != nil {
		return nil, fmt.Errorf("bad JSON: %w", err)
	}
	if value[0] != '[' {
		return []json.RawMessage{value}, nil
	}
	err = json.Unmarshal(value, &objects)
	return objects, err
}

func (a *app) encodeOne(text json.RawMessage, form encodeFlags) error {
	p, err := parsePacket(text)
	if err != nil {
		return err
	}
	if !form.invalid {
		header := p.whole.Header()
		if err := cmp.Or(checkLength("meta_len", header.MetaLen, p.meta), checkLength("body_len", header.BodyLen, p.body), p.whole.Check()); err != nil {
			return fmt.Errorf("%w; --invalid writes it all the same", err)
		}
	}
	switch {
	case a.json:
		err = writeJSON(a.stdout, map[string]any{"type": p.whole.Type(), "hex": hexBytes(p.whole)})
	case form.hex:
		_, err = fmt.Fprintf(a.stdout, "%x\n", []byte(p.whole))
	default:
		_, err = a.stdout.Write(p.whole)
	}
	return err
}

func checkLength(name string, given uint32, part []byte) error {
	if int64(given) != int64(len(part)) {
		return fmt.Errorf("%s is %d, but there are %d bytes: correct it or leave it out", name, given, len(part))
	}
	return nil
}

// parsedPacket keeps the parts as they were given, since the header's lengths may say otherwise.
type parsedPacket struct {
	whole      rawpacket.Packet
	meta, body hexBytes
}

// parsePacket builds what the JSON says, and applies no rule of the protocol.
func parsePacket(text json.RawMessage) (p parsedPacket, err error) {
	o, err := parseObject(text)
	if err != nil {
		return p, err
	}
	if !o.has("type") {
		return p, errors.New(`it has no "type"`)
	}
	for _, pair := range [][2]string{{"body", "body_text"}, {"metadata", "metadata_hex"}} {
		if o.has(pair[0]) && o.has(pair[1]) {
			return p, fmt.Errorf("it has both %q and %q", pair[0], pair[1])
		}
	}
	header := rawpacket.Packet(slices.Clone(blank(rawpacket.HeaderLayout)))
	var extra hexBytes
	var bodyText string
	metadata, constants := json.RawMessage("{}"), json.RawMessage("{}")
	err = cmp.Or(o.readFields(rawpacket.HeaderLayout, header), o.read("constants", &constants), o.read("metadata", &metadata),
		o.read("metadata_extra", &extra), o.read("metadata_hex", &p.meta), o.read("body", &p.body), o.read("body_text", &bodyText))
	o.known = append(o.known, remarkKeys...)
	if err := cmp.Or(err, o.checkAllRead()); err != nil {
		return p, err
	}
	if err := encodeConstants(constants, header); err != nil {
		return p, fmt.Errorf("constants: %w", err)
	}
	p.body = append(p.body, bodyText...)
	if !o.has("metadata_hex") {
		p.meta, err = encodeMetadata(header.Type(), metadata, len(p.body))
		if err != nil {
			return p, fmt.Errorf("metadata of %v: %w", header.Type(), err)
		}
	}
	p.meta = append(p.meta, extra...)
	p.whole = header.With(p.meta, p.body)
	return p, o.readFields(rawpacket.HeaderLayout, p.whole) // again, for the lengths that were given
}

func encodeConstants(text json.RawMessage, header []byte) error {
	o, err := parseObject(text)
	if err != nil {
		return err
	}
	return cmp.Or(o.readConstants(rawpacket.HeaderLayout, header), o.checkAllRead())
}

func encodeMetadata(t gen.MessageType, text json.RawMessage, bodyBytes int) ([]byte, error) {
	o, err := parseObject(text)
	if err != nil {
		return nil, err
	}
	layout := metadataLayout(t)
	if layout == nil {
		return nil, o.checkAllRead()
	}
	meta := slices.Clone(blank(layout))
	// Where a body has several parts, only the user knows where the first ends.
	if t.Info().Tail == gen.TailDeclared && len(layout.Tail) == 1 {
		if layout.TailUnits != nil {
			bodyBytes /= layout.TailUnits[0]
		}
		rawpacket.Put(meta, rawpacket.Field(layout, layout.Tail[0]), uint64(bodyBytes))
	}
	return meta, cmp.Or(o.readFields(layout, meta), o.readConstants(layout, meta), o.checkAllRead())
}
