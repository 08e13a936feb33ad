package message

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// CheckExtensions judges the extension block of a hello, an open, or the ack of either.
// This SDK knows no extension there. So, as the specification demands, it skips those that are
// not critical, and refuses a critical one and a block that it cannot read.
func CheckExtensions(p *wire.Packet) error {
	var err error
	switch p.Header.Type {
	case gen.MessageClientHello:
		err = checkHelloBody(ReadUnchecked(gen.MsgClientHello, p), p.Body)
	case gen.MessageServerHelloAck:
		err = checkBlockAt(p.Body, 0, ReadUnchecked(gen.MsgServerHelloAck, p).ControlExtensionBytes)
	case gen.MessageSessionOpen:
		open := ReadUnchecked(gen.MsgSessionOpen, p)
		err = checkBlockAt(p.Body, int64(open.ResumeTokenBytes)+int64(open.AuthBytes), open.SessionExtensionBytes)
	case gen.MessageSessionOpenAck:
		ack := ReadUnchecked(gen.MsgSessionOpenAck, p)
		granted := ack.SessionStatus == gen.SessionStatusOpened || ack.SessionStatus == gen.SessionStatusResumed
		if granted && ack.SessionExtensionBytes > 0 { // a refusal has its text there
			err = checkBlockAt(p.Body, int64(ack.ResumeTokenBytes), ack.SessionExtensionBytes)
		}
	}
	if err != nil {
		return Violation("%v: %w", p.Header.Type, err)
	}
	return nil
}

// checkHelloBody takes the credentials before the block, as the specification has them, or after
// it, as the authors' Python SDK sends them.
func checkHelloBody(hello gen.ClientHelloMetadata, body []byte) error {
	credentials, size := int64(hello.AuthBytes), hello.ControlExtensionBytes
	err := checkBlockAt(body, credentials, size)
	_, unsupported := errors.AsType[*Coded](err)
	if err == nil || unsupported || credentials+int64(size) != int64(len(body)) {
		return err
	}
	return checkBlock(body[:size])
}

// checkBlockAt checks a block that ends a body, and starts at offset or at the boundary after it.
func checkBlockAt(body []byte, offset int64, size uint32) error {
	start := int64(len(body)) - int64(size)
	if start != offset && start != aligned(offset) {
		return fmt.Errorf("its body has %d bytes, and its metadata announces %d and an extension block of %d", len(body), offset, size)
	}
	return checkBlock(body[start:])
}

func aligned(size int64) int64 {
	return (size + gen.ControlExtensionAlignment - 1) / gen.ControlExtensionAlignment * gen.ControlExtensionAlignment
}

// checkBlock reads the whole block first, since a critical flag in a broken one means nothing.
func checkBlock(block []byte) error {
	var unsupported error
	for len(block) > 0 {
		var entry gen.ControlExtensionHeader
		if len(block) < gen.ControlExtensionHeaderSize {
			return fmt.Errorf("its extension block ends with %d stray bytes", len(block))
		}
		if err := entry.UnmarshalBinary(block[:gen.ControlExtensionHeaderSize]); err != nil {
			return err
		}
		block = block[gen.ControlExtensionHeaderSize:]
		padded := aligned(int64(entry.ExtLen))
		if padded > int64(len(block)) {
			return fmt.Errorf("extension %#04x takes %d bytes, and its block has %d left", entry.ExtType, padded, len(block))
		}
		if len(bytes.Trim(block[entry.ExtLen:padded], "\x00")) > 0 {
			return fmt.Errorf("the padding of extension %#04x is not zero", entry.ExtType)
		}
		if entry.ExtFlags.Has(gen.ExtensionCritical) && unsupported == nil {
			unsupported = &Coded{Code: gen.ErrorUnsupportedCapability, Text: fmt.Sprintf("the critical extension %#04x is not supported", entry.ExtType)}
		}
		block = block[padded:]
	}
	return unsupported
}
