package wire

import "github.com/nnrpgo/nnrp-go/nnrp/gen"

// Cutter finds where packets end in a stream that comes in any pieces. It keeps only their headers.
type Cutter struct {
	header gen.Header
	head   [gen.HeaderSize]byte
	have   int   // bytes of head
	left   int64 // bytes of metadata and body to come, once head is whole
}

// Between tells whether the next byte starts a packet.
func (c *Cutter) Between() bool { return c.have == 0 }

// Type is that of the last whole header, and may be unknown.
func (c *Cutter) Type() gen.MessageType { return c.header.Type }

// Take passes over the bytes at the start of b that belong to the current packet, and counts them.
// After an error the Cutter is of no more use.
func (c *Cutter) Take(b []byte) (n int, err error) {
	if c.have < gen.HeaderSize {
		n = copy(c.head[c.have:], b)
		c.have += n
		if c.have < gen.HeaderSize {
			return n, nil
		}
		if err := c.header.UnmarshalBinary(c.head[:]); err != nil && !isFramed(err) {
			return n, badHeader(c.head[:], err)
		}
		c.left = int64(c.header.MetaLen) + int64(c.header.BodyLen)
	}
	rest := min(c.left, int64(len(b)-n))
	c.left -= rest
	if c.left == 0 {
		c.have = 0
	}
	return n + int(rest), nil
}
