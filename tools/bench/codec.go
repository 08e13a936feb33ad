package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	codecBatch = 10_000 // packets between two looks at the clock
)

// local is a cell that is measured in this process.
func local(contender string, operation measure.Operation) *cell {
	return &cell{contender: contender, run: func(ctx context.Context, _ *settings, plan measure.Plan) (sample, error) {
		figures, err := measure.Run(ctx, plan, measure.Calls(1, operation))
		return sample{Figures: figures}, err
	}}
}

// codec works on one packet, the same as `nnrp-peer codec` does.
type codec struct {
	fill    gen.Fill
	partial gen.PartialResultMetadata
	submit  gen.FrameSubmitMetadata
	body    []byte
	packet  []byte
}

func newCodec(t gen.MessageType, bodyBytes int) *codec {
	c := &codec{
		fill:    gen.Fill{Header: gen.Header{Type: t, SessionID: 1, FrameID: 1}, Tail: [2]int{bodyBytes}},
		partial: gen.PartialResultMetadata{OperationID: 1, ResultSequence: 1, BodyBytes: uint32(bodyBytes)},
		submit:  nnrp.TokenRequest("x").Metadata,
		body:    measure.Pattern(bodyBytes),
	}
	c.submit.OperationID = 1
	return c
}

func (c *codec) encode(context.Context) (int, error) {
	for range codecBatch {
		if err := c.encodeOne(); err != nil {
			return 0, err
		}
	}
	return codecBatch, nil
}

func (c *codec) encodeOne() (err error) {
	head := c.packet[:0]
	if c.fill.Header.Type == gen.MessagePartialResult {
		head, err = c.partial.AppendHead(head, &c.fill)
	} else {
		head, err = c.submit.AppendHead(head, &c.fill)
	}
	c.packet = append(head, c.body...)
	return err
}

// parser checks the packet and, if typed, also returns its metadata as a struct.
func (c *codec) parser(typed bool) measure.Operation {
	var parsed codec
	return func(context.Context) (int, error) {
		err := c.encodeOne()
		for i := 0; i < codecBatch && err == nil; i++ {
			err = parsed.parseOne(c.packet, typed)
		}
		sameMetadata := parsed.partial == c.partial || parsed.submit == c.submit
		samePacket := parsed.fill.Header == c.fill.Header && bytes.Equal(parsed.body, c.body)
		differs := !samePacket || typed && !sameMetadata
		if err == nil && differs {
			err = errors.New("the packet parsed is not the one encoded")
		}
		return codecBatch, err
	}
}

func (c *codec) parseOne(packet []byte, typed bool) error {
	h := &c.fill.Header
	if err := h.UnmarshalBinary(packet[:min(len(packet), gen.HeaderSize)]); err != nil {
		return err
	}
	rest := packet[gen.HeaderSize:]
	if uint64(h.MetaLen)+uint64(h.BodyLen) != uint64(len(rest)) {
		return io.ErrUnexpectedEOF
	}
	meta, body := rest[:h.MetaLen], rest[h.MetaLen:]
	c.body = body
	switch {
	case !typed:
		_, err := gen.CheckMessage(h, meta, body)
		return err
	case h.Type == gen.MessagePartialResult:
		return c.partial.UnmarshalMessage(h, meta, body)
	}
	return c.submit.UnmarshalMessage(h, meta, body)
}

// rustCodec holds the nanoseconds of one run of `nnrp-peer codec`, each until a cell has taken it.
type rustCodec map[string]map[string]float64

func (r rustCodec) cell(path, message, step string) *cell {
	figure := path + "_" + step + "_ns"
	return &cell{contender: "rust-" + path, run: func(ctx context.Context, s *settings, plan measure.Plan) (sample, error) {
		if r[message][figure] == 0 {
			output, err := exec.CommandContext(ctx, s.peer, "codec", "--duration-ms", strconv.FormatInt(plan.Duration.Milliseconds(), 10)).Output()
			if err == nil {
				err = json.Unmarshal(output, &r)
			}
			if err != nil {
				return sample{}, err
			}
		}
		defer delete(r[message], figure)
		return sample{Figures: measure.Figures{FramesPerSecond: 1e9 / r[message][figure]}}, nil
	}}
}

func codecTable() *table {
	t := &table{title: "Whole packets, with validation", duration: wideDuration / 3, print: printCodec}
	rust := rustCodec{}
	add := func(message string, c *codec) {
		t.rows = append(t.rows,
			row{workload: "encode-" + message, cells: []*cell{
				local("go", c.encode), rust.cell("core", message, "encode"), rust.cell("runtime", message, "encode"),
			}},
			row{workload: "parse-" + message, cells: []*cell{
				local("go", c.parser(true)), rust.cell("core", message, "parse"), rust.cell("runtime", message, "parse"),
				local("go-check", c.parser(false)),
			}})
	}
	add("partial_result", newCodec(gen.MessagePartialResult, 16))
	add("frame_submit", newCodec(gen.MessageFrameSubmit, 64))
	return t
}

func nanoseconds(s sample) float64 { return 1e9 / s.FramesPerSecond }

func printCodec(w io.Writer, t *table) {
	t.printMatrix(w, "Nanoseconds per packet:", func(c *cell) string { return withSpread(c, nanoseconds) })
	fmt.Fprint(w, `
- go: the metadata's AppendHead, or the header's codec and the metadata's UnmarshalMessage, on one reused buffer
- go-check: the header's codec and gen.CheckMessage, which is all that a received packet needs until its metadata is asked for
- rust-core: nnrp-core, on one reused buffer
- rust-runtime: the Rust runtime's own path, which copies into new buffers
`)
	lines := [][]string{{"Workload", "Against rust-runtime", "Against rust-core", "Our allocations per packet"}}
	for _, r := range t.rows {
		if ours := r.cell("go"); ours != nil {
			lines = append(lines, []string{
				r.label(), ratio(ours, r.cell("rust-runtime")), ratio(ours, r.cell("rust-core")),
				fmt.Sprintf("%.3f", ours.median(allocationsPerFrame)),
			})
		}
	}
	printMarkdown(w, "Our speed:", lines)
}
