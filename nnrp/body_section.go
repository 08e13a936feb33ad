package nnrp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const tileLengthSize = 4

// Section is one array of a [Tensor], such as its colours or its depths.
type Section struct {
	// Role is what the section means to the model.
	Role            uint16
	DType           gen.TensorDType
	Layout          gen.TensorLayout
	Scale           gen.ScalePolicy
	ElementsPerTile uint32
	// Tiles has the bytes of each of the tensor's tiles. Raw numbers are little-endian.
	Tiles [][]byte
	// Codec is how the tiles are compressed, or 0 for raw. TileCodecs, if set, gives it for each tile.
	Codec      uint8
	TileCodecs []uint8
	// Stride, if set, is the length to which each tile is padded on the wire.
	Stride uint32
}

func (s *Section) check(tiles int) error {
	if len(s.Tiles) != tiles {
		return fmt.Errorf("it has %d tiles, want %d", len(s.Tiles), tiles)
	}
	if len(s.TileCodecs) != 0 && len(s.TileCodecs) != tiles {
		return fmt.Errorf("it has %d codecs for %d tiles", len(s.TileCodecs), tiles)
	}
	for i, tile := range s.Tiles {
		if s.Stride != 0 && int64(len(tile)) > int64(s.Stride) {
			return fmt.Errorf("tile %d has %d bytes, above the stride of %d", i, len(tile), s.Stride)
		}
	}
	return nil
}

func checkRoles(sections []Section) error {
	for i := 1; i < len(sections); i++ {
		if role, previous := sections[i].Role, sections[i-1].Role; role <= previous {
			return invalidBody("section role %d follows %d, but roles must rise", role, previous)
		}
	}
	return nil
}

// codecTable is empty if Codec says it all.
func (s *Section) codecTable() []uint8 {
	if slices.ContainsFunc(s.TileCodecs, func(codec uint8) bool { return codec != s.Codec }) {
		return s.TileCodecs
	}
	return nil
}

func (s *Section) tileBytes() (size int64) {
	for _, tile := range s.Tiles {
		size += max(int64(len(tile)), int64(s.Stride))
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

func (s *Section) gather(g *gather) {
	codecs := s.codecTable()
	d := gen.TensorSectionDescriptor{
		RoleID: s.Role, CodecID: s.Codec, DTypeID: s.DType, LayoutID: s.Layout, ScalePolicy: s.Scale,
		ElementCountPerTile: s.ElementsPerTile, CodecTableBytes: uint32(len(codecs)),
		LengthTableBytes: uint32(len(s.Tiles) * tileLengthSize), PayloadBytes: uint32(s.tileBytes()), PayloadStrideBytes: s.Stride,
	}
	if codecs != nil {
		d.SectionFlags |= gen.SectionMixedCodec
	}
	if s.Stride != 0 {
		d.SectionFlags |= gen.SectionFixedStride
	}
	lengths, mostPadding := make([]byte, 0, d.LengthTableBytes), 0
	for _, tile := range s.Tiles {
		lengths = binary.LittleEndian.AppendUint32(lengths, uint32(len(tile)))
		mostPadding = max(mostPadding, int(s.Stride)-len(tile))
	}
	g.block(d)
	g.add(codecs)
	g.add(lengths)
	zeros := make([]byte, mostPadding)
	for _, tile := range s.Tiles {
		g.add(tile)
		g.add(zeros[:max(0, int(s.Stride)-len(tile))])
	}
}

func readSections(table []byte, count, tiles int) ([]Section, error) {
	sections := make([]Section, 0, min(count, len(table)/gen.TensorSectionDescriptorSize))
	c := cursor{rest: table}
	for i := range count {
		c.take(uint32(padding(len(table) - len(c.rest))))
		section, err := readSection(&c, tiles)
		if err != nil {
			return nil, invalidBody("section %d: %w", i, err)
		}
		sections = append(sections, section)
	}
	if !c.spent() {
		return nil, invalidBody("%d bytes follow the last section", len(c.rest))
	}
	return sections, checkRoles(sections)
}

func readSection(c *cursor, tiles int) (s Section, err error) {
	var d gen.TensorSectionDescriptor
	if err := d.UnmarshalBinary(c.take(gen.TensorSectionDescriptorSize)); err != nil {
		return s, err
	}
	codecs, lengths, data := c.take(d.CodecTableBytes), c.take(d.LengthTableBytes), c.take(d.PayloadBytes)
	if c.short {
		return s, errors.New("it runs past the end of the table")
	}
	s = Section{
		Role: d.RoleID, DType: d.DTypeID, Layout: d.LayoutID, Scale: d.ScalePolicy,
		ElementsPerTile: d.ElementCountPerTile, Codec: d.CodecID, Stride: d.PayloadStrideBytes,
	}
	if len(codecs) > 0 {
		s.TileCodecs = codecs
	}
	if len(lengths) != tiles*tileLengthSize {
		return s, fmt.Errorf("it has %d tile lengths, want %d", len(lengths)/tileLengthSize, tiles)
	}
	if s.Tiles, err = splitTiles(data, lengths, s.Stride); err != nil {
		return s, err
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
