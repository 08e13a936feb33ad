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

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPacketJSON leaves room for the largest body in spaced hex.
const maxPacketJSON = 4 * gen.MaxPacketSize

func (a *app) encodeCommand() *cobra.Command {
	var asHex bool
	cmd := &cobra.Command{
		Use:   "encode [FILE]",
		Short: "Turn the JSON of nnrp decode back into packets",
		Long: `Turn the JSON of nnrp decode back into packets.

The input is objects one after another, or arrays of them. Only "type" is required: a field
left out is zero, and a length left out is filled in. The body is hex in "body", or text in
"body_text". A packet that breaks a rule is an error.`,
		Example: `  nnrp decode --json capture.bin | nnrp encode > copy.bin
  echo '{"type": "PARTIAL_RESULT", "session_id": 1, "frame_id": 1,
         "metadata": {"operation_id": 7}, "body_text": "hi"}' | nnrp encode --hex`,
		Args: arguments(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			input, err := a.open(ctx, firstOf(args))
			if err != nil {
				return err
			}
			return a.encode(input, asHex || a.stdoutIsTerminal)
		}),
	}
	cmd.Flags().BoolVar(&asHex, "hex", false, "write a line of hex for each packet, as it does on a terminal")
	return cmd
}

func (a *app) encode(input io.Reader, asHex bool) error {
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
			if err = a.encodeOne(objects[0], asHex); err == nil {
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

func (a *app) encodeOne(text json.RawMessage, asHex bool) error {
	p, err := parsePacket(text)
	if err != nil {
		return err
	}
	data, err := p.AppendBinary(nil)
	switch {
	case err != nil:
	case a.json:
		err = writeJSON(a.stdout, map[string]any{"type": p.Header.Type, "hex": hexBytes(data)})
	case asHex:
		_, err = fmt.Fprintf(a.stdout, "%x\n", data)
	default:
		_, err = a.stdout.Write(data)
	}
	return err
}

func parsePacket(text json.RawMessage) (p nnrp.Packet, err error) {
	o, err := parseObject(text)
	if err != nil {
		return p, err
	}
	if !o.has("type") {
		return p, errors.New(`it has no "type"`)
	}
	if o.has("body") && o.has("body_text") {
		return p, errors.New(`it has both "body" and "body_text"`)
	}
	var extra hexBytes
	var bodyText string
	metadata := json.RawMessage("{}")
	err = cmp.Or(o.readFields(headerLayout, &p.Header), o.read("offset", new(uint64)), o.read("metadata", &metadata),
		o.read("metadata_extra", &extra), o.read("body", (*hexBytes)(&p.Body)), o.read("body_text", &bodyText), o.checkAllRead())
	if err == nil {
		err = p.Header.Validate()
	}
	if err != nil {
		return p, err
	}
	p.Body = append(p.Body, bodyText...)
	if p.Meta, err = encodeMetadata(p.Header.Type, metadata, len(p.Body)); err != nil {
		return p, fmt.Errorf("metadata of %v: %w", p.Header.Type, err)
	}
	p.Meta = append(p.Meta, extra...)
	if size := gen.HeaderSize + len(p.Meta) + len(p.Body); size > gen.MaxPacketSize {
		return p, fmt.Errorf("it has %d bytes, and the limit is %d", size, gen.MaxPacketSize)
	}
	return p, cmp.Or(checkLength(o, "meta_len", p.Header.MetaLen, p.Meta), checkLength(o, "body_len", p.Header.BodyLen, p.Body), p.Validate())
}

func checkLength(o *object, name string, given uint32, part []byte) error {
	if o.has(name) && int(given) != len(part) {
		return fmt.Errorf("%s is %d, but there are %d bytes: correct it or leave it out", name, given, len(part))
	}
	return nil
}

func encodeMetadata(t gen.MessageType, text json.RawMessage, bodyBytes int) ([]byte, error) {
	o, err := parseObject(text)
	if err != nil {
		return nil, err
	}
	m, layout := t.NewMetadata(), t.Info().Metadata
	if m == nil {
		return nil, o.checkAllRead()
	}
	if err := cmp.Or(o.readFields(layout, m), o.checkAllRead()); err != nil {
		return nil, err
	}
	// Where a body has two parts, only the user knows where the first ends.
	for name, field := range fieldsOf(layout, m) {
		if t.Info().Tail == gen.TailDeclared && slices.Equal(layout.Tail, []string{name}) && !o.has(name) {
			field.SetUint(uint64(bodyBytes))
		}
	}
	return m.MarshalBinary()
}
