package body

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const tileLengthSize = 4

// Section is one array of a tiled tensor. Encoding fills in the flags and lengths of its descriptor.
type Section struct {
	gen.TensorSectionDescriptor
	Tiles      [][]byte
	TileCodecs []uint8 // empty if CodecID holds for every tile
	Shape      []int   // nil if it is not known
	// Data is all the tiles, if they are known to lie one after another with no padding.
	Data []byte
}

func (s *Section) check(tiles int) error {
	if len(s.Tiles) != tiles {
		return fmt.Errorf("it has %d tiles, want %d", len(s.Tiles), tiles)
	}
	if len(s.TileCodecs) != 0 && len(s.TileCodecs) != tiles {
		return fmt.Errorf("it has %d codecs for %d tiles", len(s.TileCodecs), tiles)
	}
	for i, tile := range s.Tiles {
		if s.PayloadStrideBytes != 0 && int64(len(tile)) > int64(s.PayloadStrideBytes) {
			return fmt.Errorf("tile %d has %d bytes, above the stride of %d", i, len(tile), s.PayloadStrideBytes)
		}
	}
	return nil
}

func checkRoles(sections []Section) error {
	for i := 1; i < len(sections); i++ {
		if role, previous := sections[i].RoleID, sections[i-1].RoleID; role <= previous {
			return Invalid("section role %d follows %d, but roles must rise", role, previous)
		}
	}
	return nil
}

// codecTable is empty if CodecID says it all.
func (s *Section) codecTable() []uint8 {
	if slices.ContainsFunc(s.TileCodecs, func(codec uint8) bool { return codec != s.CodecID }) {
		return s.TileCodecs
	}
	return nil
}

func (s *Section) tileBytes() (size int64) {
	for _, tile := range s.Tiles {
		size += max(int64(len(tile)), int64(s.PayloadStrideBytes))
	}
	return size
}

func sectionsSize(sections []Section) (size int64) {
	for i := range sections {
		s := &sections[i]
		size += padding(size) + gen.TensorSectionDescriptorSize + int64(len(s.codecTable())+len(s.Tiles)*tileLengthSize) + s.tileBytes()
	}
	return size
}

func (s *Section) addTo(b *builder) {
	codecs, d := s.codecTable(), s.TensorSectionDescriptor
	d.CodecTableBytes, d.LengthTableBytes, d.PayloadBytes = uint32(len(codecs)), uint32(len(s.Tiles)*tileLengthSize), uint32(s.tileBytes())
	if codecs != nil {
		d.SectionFlags |= gen.SectionMixedCodec
	}
	if s.PayloadStrideBytes != 0 {
		d.SectionFlags |= gen.SectionFixedStride
	}
	lengths, mostPadding := make([]byte, 0, d.LengthTableBytes), 0
	for _, tile := range s.Tiles {
		lengths = binary.LittleEndian.AppendUint32(lengths, uint32(len(tile)))
		mostPadding = max(mostPadding, int(s.PayloadStrideBytes)-len(tile))
	}
	b.block(d)
	b.add(codecs)
	b.add(lengths)
	if s.Data != nil {
		b.add(s.Data)
		return
	}
	zeros := make([]byte, mostPadding)
	for _, tile := range s.Tiles {
		b.add(tile)
		b.add(zeros[:max(0, int(s.PayloadStrideBytes)-len(tile))])
	}
}

func readSections(table []byte, count, tiles int) ([]Section, error) {
	sections := make([]Section, 0, min(count, len(table)/gen.TensorSectionDescriptorSize))
	c := cursor{rest: table}
	for i := range count {
		c.take(uint32(padding(len(table) - len(c.rest))))
		section, err := readSection(&c, tiles)
		if err != nil {
			return nil, Invalid("section %d: %w", i, err)
		}
		sections = append(sections, section)
	}
	if !c.spent() {
		return nil, Invalid("%d bytes follow the last section", len(c.rest))
	}
	return sections, checkRoles(sections)
}

func readSection(c *cursor, tiles int) (s Section, err error) {
	d := &s.TensorSectionDescriptor
	if err := d.UnmarshalBinary(c.take(gen.TensorSectionDescriptorSize)); err != nil {
		return s, err
	}
	codecs, lengths, data := c.take(d.CodecTableBytes), c.take(d.LengthTableBytes), c.take(d.PayloadBytes)
	if c.short {
		return s, errors.New("it runs past the end of the table")
	}
	if len(codecs) > 0 {
		s.TileCodecs = codecs
	}
	if len(lengths) != tiles*tileLengthSize {
		return s, fmt.Errorf("it has %d tile lengths, want %d", len(lengths)/tileLengthSize, tiles)
	}
	s.Tiles, err = splitTiles(data, lengths, s.PayloadStrideBytes)
	if err != nil {
		return s, err
	}
	if s.PayloadStrideBytes == 0 {
		s.Data = data
	}
	return s, s.check(tiles)
}

func splitTiles(data, lengths []byte, stride uint32) ([][]byte, error) {
	tiles := make([][]byte, len(lengths)/tileLengthSize)
	c := cursor{rest: data}
	for i := range tiles {
		length := binary.LittleEndian.Uint32(lengths[i*tileLengthSize:])
		tiles[i] = c.take(length)
		c.take(max(stride, length) - length)
	}
	if !c.spent() {
		return nil, fmt.Errorf("its tiles do not add up to its %d bytes", len(data))
	}
	return tiles, nil
}
