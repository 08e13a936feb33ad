package capture

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// column follows the offsets of the lines that have one indent. Wireshark gives each direction its own.
type column struct {
	stream
	bases   []int // of the offsets, as far as they have shown
	start   string
	count   uint64 // bytes since the line whose offset is start
	last    []byte
	repeats bool // a * stands for copies of the last line
}

// gap returns how many bytes lie between the last line and the one with this offset, or false if they do not join.
func (c *column) gap(offset string) (uint64, bool) {
	var gaps []uint64
	c.bases = slices.DeleteFunc(c.bases, func(base int) bool {
		start, startErr := strconv.ParseUint(c.start, base, 64)
		at, err := strconv.ParseUint(offset, base, 64)
		gap := at - start - c.count
		mayRepeat := c.repeats && len(c.last) > 0 && gap <= gen.MaxPacketSize
		wholeLines := mayRepeat && gap%uint64(len(c.last)) == 0
		fits := (gap == 0 || wholeLines) && cmp.Or(startErr, err) == nil
		if fits {
			gaps = append(gaps, gap)
		}
		return !fits
	})
	return append(gaps, 0)[0], len(gaps) > 0
}

// dump reads the lines of a dump. Each offset of 0 starts a block, which is a frame of the network or
// carries on a stream: the first block that is known as either shows which.
type dump struct {
	*reader
	columns  map[int]*column
	current  *column
	hasText  bool
	network  *network
	isStream bool
	block    []byte // unless isStream

	unknown      []unknownBlock // those that came before any that is known
	unknownBytes int
}

// unknownBlock is a frame with neither TCP nor UDP, or a part of a stream that starts with no packet.
type unknownBlock struct {
	column *column
	data   []byte
}

func (r *reader) readDump(text io.Reader) error {
	d := &dump{reader: r, columns: map[int]*column{}}
	lines := scanLines(text)
	for number := 1; r.err == nil && lines.Scan(); number++ {
		if line, ok := parseDumpLine(lines.Text()); ok {
			if err := d.add(line); err != nil {
				d.endBlocks()
				if d.current.stopped {
					break // the cause has been given
				}
				return fmt.Errorf("line %d: %w", number, err)
			}
		} else if strings.TrimFunc(lines.Text(), isBlank) == "*" && d.current != nil {
			d.current.repeats = true
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	if d.current != nil && d.current.repeats {
		return fmt.Errorf("the dump ends with *, and no offset tells how many lines that stands for")
	}
	d.endBlocks()
	if d.network != nil {
		return d.network.end()
	}
	for _, indent := range slices.Sorted(maps.Keys(d.columns)) {
		d.columns[indent].end()
	}
	return r.err
}

func (d *dump) add(line dumpLine) error {
	isZero := strings.Trim(line.offset, "0") == ""
	if d.current == nil {
		d.hasText = slices.ContainsFunc(line.words, isText)
	}
	c := d.columnOf(line, isZero)
	if isZero || d.current == nil {
		d.endBlock()
		c.bases, c.start, c.count = []int{16, 8, 10}, line.offset, 0
	} else if c != d.current && d.network == nil { // only a stream goes on after the other direction has had its turn
		d.becomeStream()
	}
	d.current = c
	gap, joins := c.gap(line.offset)
	if !joins {
		return fmt.Errorf("the offset %s does not follow from the %s since offset %s: a line is missing, repeated or changed", line.offset, count(int(c.count), "byte"), c.start)
	}
	data, err := line.data(d.hasText)
	if err != nil {
		return err
	}
	if gap > 0 {
		d.write(bytes.Repeat(c.last, int(gap)/len(c.last)))
	}
	d.write(data)
	c.count, c.last, c.repeats = c.count+gap+uint64(len(data)), data, false
	return nil
}

// columnOf starts a second direction only at an offset of 0, so that a stray indent does no harm.
func (d *dump) columnOf(line dumpLine, isZero bool) *column {
	if c := d.columns[line.indent]; c != nil {
		return c
	}
	if d.current != nil && (!isZero || len(d.columns) == 2) {
		return d.current
	}
	c := &column{stream: stream{reader: d.reader}}
	if d.current != nil {
		c.reverse, d.current.reverse = &d.current.stream, &c.stream
	}
	d.columns[line.indent] = c
	return c
}

func (d *dump) write(data []byte) {
	if d.isStream {
		d.current.write(data)
		return
	}
	d.block = append(d.block, data...)
	if d.network != nil {
		d.block = d.block[:min(len(d.block), maxFrame)]
	} else if wire.HasMagic(d.block) || d.unknownBytes+len(d.block) > maxFrame {
		d.becomeStream()
	}
}

func (d *dump) endBlock() {
	if len(d.block) == 0 {
		return
	}
	frame := guessFrame(d.block)
	if frame == nil && d.network == nil {
		d.holdBlock()
		return
	}
	d.block = nil
	if d.network == nil {
		d.network = newNetwork(d.reader)
		for range d.unknown {
			d.network.passedFrames[unknownFrame]++
		}
	}
	if frame == nil {
		d.network.passedFrames[unknownFrame]++
		return
	}
	d.network.add(frame, time.Time{})
}

// unknownFrame names what guessFrame does not know.
const unknownFrame = "neither TCP nor UDP"

// endBlocks ends the last block. If none was a frame, the dump is of streams.
func (d *dump) endBlocks() {
	d.endBlock()
	if d.network == nil {
		d.becomeStream()
	}
}

func (d *dump) holdBlock() {
	if len(d.block) > 0 {
		d.unknown = append(d.unknown, unknownBlock{d.current, d.block})
	}
	d.unknownBytes += len(d.block)
	d.block = nil
}

func (d *dump) becomeStream() {
	d.holdBlock()
	for _, block := range d.unknown {
		block.column.write(block.data)
	}
	d.isStream, d.unknown = true, nil
}
