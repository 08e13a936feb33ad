package body

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const tileIDSize = 2

// TileIndex names the tiles of a tensor.
type TileIndex struct {
	IDs  []uint16
	Mode gen.TileIndexMode
	Base uint32 // the first id of a dense range
}

func (x *TileIndex) check() error {
	ids, mode, base := x.IDs, x.Mode, x.Base
	if !mode.Known() {
		return Invalid("unknown tile index mode %v", mode)
	}
	for i, id := range ids {
		switch {
		case mode == gen.TileIndexDenseRange && uint64(id) != uint64(base)+uint64(i):
			return Invalid("tile %d has id %d, but in %v mode ids count up from %d", i, id, mode, base)
		case mode != gen.TileIndexRawU16 && i > 0 && id <= ids[i-1]:
			return Invalid("tile id %d follows %d, but in %v mode ids must rise", id, ids[i-1], mode)
		}
	}
	return nil
}

func (x *TileIndex) size() int {
	switch {
	case x.Mode == gen.TileIndexDenseRange || len(x.IDs) == 0:
		return 0
	case x.Mode == gen.TileIndexBitset:
		return int(x.IDs[len(x.IDs)-1])/8 + 1
	}
	return len(x.IDs) * tileIDSize
}

func (x *TileIndex) encode() []byte {
	index, previous := make([]byte, x.size()), uint16(0)
	for i, id := range x.IDs {
		switch x.Mode {
		case gen.TileIndexRawU16:
			binary.LittleEndian.PutUint16(index[i*tileIDSize:], id)
		case gen.TileIndexDeltaU16:
			binary.LittleEndian.PutUint16(index[i*tileIDSize:], id-previous)
		case gen.TileIndexBitset:
			index[id/8] |= 1 << (id % 8)
		}
		previous = id
	}
	return index
}

// decode sets the ids, by the mode and the base that are set already.
func (x *TileIndex) decode(index []byte, count int) error {
	switch mode := x.Mode; {
	case mode == gen.TileIndexBitset && len(index) <= (math.MaxUint16+1)/8:
		x.IDs = bitsetIDs(index)
	case mode == gen.TileIndexDenseRange && len(index) == 0:
		x.IDs = IDRange(uint16(x.Base), count)
	case (mode == gen.TileIndexRawU16 || mode == gen.TileIndexDeltaU16) && len(index) == count*tileIDSize:
		x.IDs = listedIDs(index, mode == gen.TileIndexDeltaU16)
	default:
		return Invalid("%d bytes are no %v index of %d tiles", len(index), mode, count)
	}
	if len(x.IDs) != count {
		return Invalid("the index names %d tiles, want %d", len(x.IDs), count)
	}
	return x.check() // also finds ids that wrapped around
}

// IDRange returns count ids that count up from first.
func IDRange(first uint16, count int) []uint16 {
	ids := make([]uint16, count)
	for i := range ids {
		ids[i] = first + uint16(i)
	}
	return ids
}

func listedIDs(index []byte, deltas bool) []uint16 {
	ids := make([]uint16, len(index)/tileIDSize)
	for i := range ids {
		ids[i] = binary.LittleEndian.Uint16(index[i*tileIDSize:])
		if deltas && i > 0 {
			ids[i] += ids[i-1]
		}
	}
	return ids
}

func bitsetIDs(index []byte) (ids []uint16) {
	for i, set := range index {
		for ; set != 0; set &= set - 1 {
			ids = append(ids, uint16(i*8+bits.TrailingZeros8(set)))
		}
	}
	return ids
}
