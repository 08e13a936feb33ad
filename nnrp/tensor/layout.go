package tensor

import (
	"fmt"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// A safetensors buffer is the length of a header, the header in JSON, and then the tensors' bytes.
// See https://github.com/huggingface/safetensors.
const (
	lengthSize  = 8
	metadataKey = "__metadata__"

	// maxHeaderBytes is the format's own bound. Nothing else bounds the number of tensors or of axes.
	maxHeaderBytes = 100_000_000
	// maxRecentHeader bounds what recentLayouts keeps alive, and is enough for some 3,000 tensors.
	maxRecentHeader = 256 << 10
)

// layout is a valid header and what it says. It never changes, so calls share it.
type layout struct {
	header    string // with its length before it
	entries   []entry
	axes      int // of all the shapes
	dataBytes int
}

// entry describes one tensor. Entries are in the order of their data.
type entry struct {
	name       string
	dtype      DType
	shape      []int
	begin, end int
}

// recentLayouts spares most calls the writing or parsing of a header, which costs more than the
// sending of small tensors: a model's calls have few different ones. Any goroutine may use it.
type recentLayouts struct {
	slots [8]atomic.Pointer[layout]
	added atomic.Uint32
}

// They are apart, so that nothing in a peer's header is ever sent to another.
var encoded, decoded recentLayouts

// find returns a recent layout that fits, or else the one that build makes.
func (r *recentLayouts) find(fits func(*layout) bool, build func() (*layout, error)) (*layout, error) {
	for i := range r.slots {
		if l := r.slots[i].Load(); l != nil && fits(l) {
			return l, nil
		}
	}
	l, err := build()
	if err == nil && len(l.header) <= maxRecentHeader {
		r.slots[r.added.Add(1)%uint32(len(r.slots))].Store(l)
	}
	return l, err
}

func checkHeaderSize(size uint64) error {
	if size > maxHeaderBytes {
		return fmt.Errorf("%w: a safetensors header of %d bytes, above %d", nnrp.ErrLimit, size, maxHeaderBytes)
	}
	return nil
}
