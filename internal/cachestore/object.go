package cachestore

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A change goes straight into an object's Data if nobody holds that. Otherwise, and while there is no Data
// yet, it waits in a list until a reference needs it or the list has grown large. So a declared size costs
// nothing, and an object is copied only if two versions are wanted at once.

// object is what an Entry has if it is an object.
type object struct {
	size    int
	version uint64
	waiting []change // what Data lacks of that version
	waits   int      // their cost
}

type change struct {
	offset int
	data   []byte
}

// changeOverhead is what a waiting change counts for beside its bytes.
const changeOverhead = 64

// Why a reference fails, beside a loss.
var (
	errAbsent = errors.New("it was never declared, or it has been released or evicted")
	errNoRoom = errors.New("the store has no room for this version beside what requests are using")
)

func objectName(id uint64) name { return name{isObject: true, id: id} }

// Declare makes an object of zeros, in place of any that has its id.
func (s *Store) Declare(m gen.ObjectDescriptorMetadata) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	e := s.newEntry(objectName(m.ObjectID))
	switch location := m.MemoryLocationHint; {
	case location != gen.LocationUnspecified && location != gen.LocationHostMemory:
		e.lost = fmt.Errorf("it lives in %v, so it is not stored", location)
	case m.ByteSize > uint64(s.cache.MaxObject()):
		e.lost = fmt.Errorf("it has %d bytes, and the store takes %d", m.ByteSize, s.cache.MaxObject())
	default:
		e.size = int(m.ByteSize)
	}
	s.remove(s.entries[e.name])
	s.insert(e)
}

// Free removes an object.
func (s *Store) Free(id uint64) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.remove(s.entries[objectName(id)])
}

// Lose gives up an object of which a message could not be read, since each later version would be wrong.
func (s *Store) Lose(id uint64, cause error) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	if e := s.find(objectName(id)); e != nil && e.lost == nil {
		s.giveUp(e, fmt.Errorf("a message for it was refused: %w", cause))
	}
}

// Change applies a patch or a delta, or else gives the object up. If mayKeep is set it may keep
// that very slice, and reports whether it did.
func (s *Store) Change(m gen.ObjectDeltaMetadata, data []byte, mayKeep bool) (kept bool) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	e := s.find(objectName(m.ObjectID))
	if e == nil || e.lost != nil {
		return false
	}
	if err := e.checkChange(m, len(data)); err != nil {
		s.giveUp(e, fmt.Errorf("its change %d %w", m.DeltaSequence, err))
		return false
	}
	inPlace := e.users == 0 && e.Data != nil && len(e.waiting) == 0
	e.version = m.DeltaSequence
	s.hold(e)
	defer func() { s.letGo(e) }()
	if inPlace {
		s.unlocked(func() { copy(e.Data[m.RegionOffset:], data) })
		return false
	}
	if !mayKeep {
		s.unlocked(func() { data = bytes.Clone(data) })
	}
	cost := changeOverhead + len(data)
	e.waiting, e.waits = append(e.waiting, change{int(m.RegionOffset), data}), e.waits+cost
	if e.waits > e.size/2 {
		e = s.catchUp(e)
	}
	if len(e.waiting) > 0 && !s.grow(e, cost) && !e.removed {
		s.giveUp(e, errNoRoom)
	}
	return mayKeep
}

func (e *Entry) checkChange(m gen.ObjectDeltaMetadata, size int) error {
	switch {
	case m.Flags&gen.DeltaCompressed != 0:
		return errors.New("is compressed")
	case m.Flags&gen.DeltaReplacesRegion == 0:
		return errors.New("lacks the flag replaces_region, so it is in the application's own format")
	case m.DeltaSequence <= e.version:
		return fmt.Errorf("is not above version %d", e.version)
	case uint64(m.RegionBytes) != uint64(size):
		return fmt.Errorf("has %d bytes for a region of %d", size, m.RegionBytes)
	case !within(m.RegionOffset, uint64(size), e.size):
		return fmt.Errorf("has %d bytes at offset %d, out of the bounds of %d", size, m.RegionOffset, e.size)
	}
	return nil
}

func within(offset, length uint64, size int) bool {
	return offset <= uint64(size) && length <= uint64(size)-offset
}

// unlocked copies bytes without keeping other sessions waiting. The caller holds the entries that it touches.
func (s *Store) unlocked(work func()) {
	s.cache.unlock()
	defer s.cache.mu.Lock()
	work()
}

// grow counts more bytes for an entry that is held, if there is room for them.
func (s *Store) grow(e *Entry, bytes int) bool {
	if !s.makeRoom(bytes) {
		return false
	}
	e.cost += bytes
	s.inUse += bytes
	s.charge(bytes)
	return true
}

// catchUp trades the caller's hold on old for one on an entry that has its waiting changes applied.
// It returns old if there is no room for that.
func (s *Store) catchUp(old *Entry) *Entry {
	next := s.newEntry(old.name)
	next.size, next.version, next.cost = old.size, old.version, Overhead+old.size
	shared, needed := old.users > 1, next.cost
	if !shared {
		needed -= old.cost
	}
	if !s.makeRoom(needed) {
		return old
	}
	s.remove(old)
	s.letGo(old)
	s.insert(next)
	s.hold(next)
	changes := old.waiting
	old.waiting = nil
	s.unlocked(func() { next.Data = applied(old.Data, shared, next.size, changes) })
	return next
}

// applied returns data with the changes. It writes to data itself unless that is shared.
func applied(data []byte, shared bool, size int, changes []change) []byte {
	switch {
	case len(changes) > 0 && len(changes[0].data) == size && size > 0:
		data, changes = changes[0].data, changes[1:]
	case data == nil:
		data = make([]byte, size)
	case shared:
		data = bytes.Clone(data)
	}
	for _, c := range changes {
		copy(data[c.offset:], c.data)
	}
	return data
}

// Refer returns the bytes that a reference means, which do not change until the entry's Release.
// The error says why there are none.
func (s *Store) Refer(m gen.ObjectReferenceMetadata) (*Entry, []byte, error) {
	s.cache.mu.Lock()
	defer s.cache.unlock()
	e := s.find(objectName(m.ObjectID))
	if e == nil {
		return nil, nil, errAbsent
	}
	length := m.Length
	namesRegion := m.Flags&gen.ObjectRefRegionPresent != 0 || m.Offset != 0 || m.Length != 0
	if !namesRegion {
		length = uint64(e.size)
	}
	switch {
	case e.lost != nil:
		return nil, nil, e.lost
	case m.ObjectVersion != 0 && m.ObjectVersion != e.version:
		return nil, nil, fmt.Errorf("version %d is wanted, and it is at %d", m.ObjectVersion, e.version)
	case !within(m.Offset, length, e.size):
		return nil, nil, fmt.Errorf("the region of %d bytes at offset %d is out of the bounds of %d", length, m.Offset, e.size)
	}
	s.hold(e)
	if e.isBehind() {
		e = s.catchUp(e)
	}
	if e.isBehind() {
		s.letGo(e)
		return nil, nil, errNoRoom
	}
	end := m.Offset + length
	return e, e.Data[m.Offset:end:end], nil
}

func (e *Entry) isBehind() bool { return e.Data == nil || len(e.waiting) > 0 }
