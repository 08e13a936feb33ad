// Package paged holds bytes that change a little at a time. A snapshot of them costs no copy, needs no
// clean-up, and can tell where it differs from any other. A client's objects are made of it.
package paged

import (
	"bytes"
	"iter"
	"slices"
)

// A write after a snapshot copies the pages that it touches, and the list of all pages. These keep both small.
const (
	minPageSize = 4 << 10
	maxPages    = 2048
)

// Buffer is bytes of a fixed length. It has no lock of its own.
type Buffer struct {
	current *Snapshot
	shared  bool   // current has been given out, and must not change
	version uint64 // of the pages that no snapshot has yet
}

// Snapshot is the bytes of a Buffer at one moment. It never changes.
type Snapshot struct {
	size, pageSize int
	pages          [][]byte
	marks          Marks
}

// Marks tells which bytes a snapshot had, without keeping them in memory. Nil is no bytes at all.
type Marks []mark

// mark says that a page is of one version, and differs from an earlier one only between from and to.
type mark struct {
	version, earlier uint64
	from, to         int32
}

// New returns a Buffer with a copy of data.
func New(data []byte) *Buffer {
	b := &Buffer{version: 1}
	s := &Snapshot{size: len(data), pageSize: max(minPageSize, len(data)/maxPages+1)}
	for page := range slices.Chunk(data, s.pageSize) {
		s.pages = append(s.pages, slices.Clip(bytes.Clone(page)))
		s.marks = append(s.marks, mark{version: b.version, to: int32(len(page))})
	}
	b.current = s
	return b
}

// Snapshot returns the bytes as they are now.
func (b *Buffer) Snapshot() *Snapshot {
	b.shared = true
	return b.current
}

// Write overwrites the bytes at offset, which must all exist.
func (b *Buffer) Write(data []byte, offset int) {
	pageSize := b.current.pageSize
	for len(data) > 0 {
		at := offset % pageSize
		n := min(len(data), pageSize-at)
		b.writePage(offset/pageSize, data[:n], at)
		data, offset = data[n:], offset+n
	}
}

func (b *Buffer) writePage(index int, data []byte, at int) {
	from, to := int32(at), int32(at+len(data))
	if bytes.Equal(b.current.pages[index][from:to], data) {
		return
	}
	if b.shared {
		own := *b.current
		own.pages, own.marks = slices.Clone(own.pages), slices.Clone(own.marks)
		b.current, b.shared = &own, false
		b.version++
	}
	page, m := &b.current.pages[index], &b.current.marks[index]
	if m.version == b.version {
		copy((*page)[from:], data)
		m.from, m.to = min(m.from, from), max(m.to, to)
		return
	}
	*page = bytes.Join([][]byte{(*page)[:from], data, (*page)[to:]}, nil)
	*m = mark{version: b.version, earlier: m.version, from: from, to: to}
}

// Size is the number of bytes.
func (s *Snapshot) Size() int { return s.size }

// Pages is the bytes, in order. Nobody may change them.
func (s *Snapshot) Pages() [][]byte { return slices.Clip(s.pages) }

// Marks stands for this snapshot in a later comparison.
func (s *Snapshot) Marks() Marks { return s.marks }

// Change is a run of a snapshot's bytes.
type Change struct {
	Offset, Size int
	Parts        [][]byte
}

// Changes returns what turns other, an earlier or a later snapshot of the same Buffer, into this one.
// None is longer than maxSize, unless one page is.
func (s *Snapshot) Changes(other Marks, maxSize int) (changes []Change) {
	for offset, part := range s.differences(other) {
		last := len(changes) - 1
		continues := last >= 0 && changes[last].Offset+changes[last].Size == offset
		if !continues || changes[last].Size+len(part) > maxSize {
			changes = append(changes, Change{Offset: offset})
			last++
		}
		changes[last].Size += len(part)
		changes[last].Parts = append(changes[last].Parts, part)
	}
	return changes
}

// Distance is the size of all the Changes from other.
func (s *Snapshot) Distance(other Marks) (size int) {
	for _, part := range s.differences(other) {
		size += len(part)
	}
	return size
}

// differences yields the part of each page that may differ, with its offset.
func (s *Snapshot) differences(other Marks) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, m := range s.marks {
			from, to := 0, len(s.pages[i])
			switch {
			case other == nil:
			case other[i].version == m.version:
				continue
			case other[i].version == m.earlier:
				from, to = int(m.from), int(m.to)
			}
			if !yield(i*s.pageSize+from, s.pages[i][from:to]) {
				return
			}
		}
	}
}
