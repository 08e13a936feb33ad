package nnrp

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const tileIDSize = 2

func checkTileIDs(ids []uint16, mode gen.TileIndexMode, base uint32) error {
	if !mode.Known() {
		return invalidBody("unknown tile index mode %v", mode)
	}
	for i, id := range ids {
		switch {
		case mode == gen.TileIndexDenseRange && uint64(id) != uint64(base)+uint64(i):
			return invalidBody("tile %d has id %d, but in %v mode ids count up from %d", i, id, mode, base)
		case mode != gen.TileIndexRawU16 && i > 0 && id <= ids[i-1]:
			return invalidBody("tile id %d follows %d, but in %v mode ids must rise", id, ids[i-1], mode)
		}
	}
	return nil
}

func tileIndexSize(ids []uint16, mode gen.TileIndexMode) int {
	switch {
	case mode == gen.TileIndexDenseRange || len(ids) == 0:
		return 0
	case mode == gen.TileIndexBitset:
		return int(ids[len(ids)-1])/8 + 1
	}
	return len(ids) * tileIDSize
}

func encodeTileIndex(ids []uint16, mode gen.TileIndexMode) []byte {
	index, previous := make([]byte, tileIndexSize(ids, mode)), uint16(0)
	for i, id := range ids {
		switch mode {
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

func readTileIndex(index []byte, mode gen.TileIndexMode, count int, base uint32) ([]uint16, error) {
	var ids []uint16
	switch {
	case mode == gen.TileIndexBitset && len(index) <= (math.MaxUint16+1)/8:
		ids = bitsetIDs(index)
	case mode == gen.TileIndexDenseRange && len(index) == 0:
		ids = idRange(uint16(base), count)
	case (mode == gen.TileIndexRawU16 || mode == gen.TileIndexDeltaU16) && len(index) == count*tileIDSize:
		ids = listedIDs(index, mode == gen.TileIndexDeltaU16)
	default:
		return nil, invalidBody("%d bytes are no %v index of %d tiles", len(index), mode, count)
	}
	if len(ids) != count {
		return nil, invalidBody("the index names %d tiles, want %d", len(ids), count)
	}
	return ids, checkTileIDs(ids, mode, base) // also finds ids that wrapped around
}

func idRange(first uint16, count int) []uint16 {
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
