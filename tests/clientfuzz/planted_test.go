package clientfuzz

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// planted is a client on a bare socket, which is right but for the bug that it is given. It makes two requests.
type planted struct {
	bug     string
	conn    net.Conn
	reader  *bufio.Reader
	session uint32
}

func runPlanted(bug, address string) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "nnrp://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	c := &planted{bug: bug, conn: conn, reader: bufio.NewReader(conn)}
	if err := c.open(); err != nil {
		return err
	}
	for frame := uint32(1); frame <= 2; frame++ {
		if err := c.call(frame); err != nil {
			return err
		}
	}
	return nil
}

// send leaves a failure for the next read to find.
func (c *planted) send(header gen.Header, m gen.TypedMetadata, body []byte) {
	meta, _ := m.Metadata.AppendBinary(nil)
	header.Type = m.Type
	_, _ = c.conn.Write(rawpacket.New(header, meta, body))
}

func (c *planted) read(size int) ([]byte, error) {
	data := make([]byte, size)
	if c.bug == "takes one read for all" && size > 0 {
		_, err := c.reader.Read(data)
		return data, err
	}
	n, err := io.ReadFull(c.reader, data)
	switch {
	case err != nil && c.bug == "waits after the end":
		time.Sleep(time.Hour)
	case n >= gen.ResultPushMetadataSize && c.bug == "takes a cut body":
		return data, nil
	case n > 0 && n < size && c.bug == "panics on a cut":
		panic("a short read")
	}
	return data, err
}

func (c *planted) receive() (rawpacket.Packet, error) {
	head, err := c.read(gen.HeaderSize)
	if err != nil {
		return nil, err
	}
	size, err := rawpacket.Packet(head).Size()
	if err != nil {
		return nil, err
	}
	rest, err := c.read(size - gen.HeaderSize)
	if err != nil {
		return nil, err
	}
	p := rawpacket.Packet(append(head, rest...))
	return p, c.check(p)
}

func (c *planted) check(p rawpacket.Packet) error {
	err := p.Check()
	if err == nil || c.bug == fmt.Sprintf("skips %v.%s", p.Type(), p.Rule()) {
		return nil
	}
	isClass := p.Type() == gen.MessageResultPush && p.Rule() == "result_class_known"
	class := rawpacket.Field(gen.MessageResultPush.Info().Metadata, "result_class")
	switch {
	case isClass && c.bug == "allows one class too many" && rawpacket.Get(p.Meta(), class) == uint64(gen.ResultClassDegraded)+1:
		return nil
	case isClass && c.bug == "dies on an unknown class":
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		time.Sleep(time.Hour)
	case c.bug == "reads no progress" && p.Type() == gen.MessageProgress:
		return nil
	}
	return err
}

func (c *planted) expect(t gen.MessageType) (rawpacket.Packet, error) {
	p, err := c.receive()
	if err == nil && p.Type() != t {
		err = fmt.Errorf("got %v, want %v", p.Type(), t)
	}
	return p, err
}

func (c *planted) open() error {
	hello := message.NewHello(nil)
	c.send(gen.Header{}, gen.MsgClientHello.With(hello), nil)
	p, err := c.expect(gen.MessageServerHelloAck)
	if err != nil {
		return err
	}
	err = message.CheckHelloAck(hello, gen.MsgServerHelloAck.Read(p.Meta()))
	if err != nil && c.bug != "takes any choice" {
		return err
	}
	c.send(gen.Header{}, gen.MsgSessionOpen.With(gen.SessionOpenMetadata{ProfileID: gen.ProfileToken}), nil)
	p, err = c.expect(gen.MessageSessionOpenAck)
	if err != nil {
		return err
	}
	ack := gen.MsgSessionOpenAck.Read(p.Meta())
	c.session = ack.SessionID
	if c.bug == "keeps 16 bits of its session" {
		c.session &= 0xffff
	}
	refused := ack.SessionStatus == gen.SessionStatusRejected || ack.SessionStatus == gen.SessionStatusRetryLater && c.bug != "takes retry_later for yes"
	announced := int64(ack.ResumeTokenBytes) + int64(ack.SessionExtensionBytes)
	if refused || ack.SessionID == 0 || announced != int64(len(p.Body())) {
		return errors.New("no session")
	}
	return nil
}

func (c *planted) isFor(frame uint32, header gen.Header) bool {
	switch c.bug {
	case "takes any frame":
		header.FrameID = frame
	case "takes an earlier frame":
		if header.FrameID != 0 && header.FrameID < frame {
			header.FrameID = frame
		}
	case "takes any session":
		header.SessionID = c.session
	}
	return header.FrameID == frame && header.SessionID == c.session
}

func (c *planted) call(frame uint32) error {
	request := nnrp.TokenRequest("hello")
	request.Metadata.OperationID = 1<<40 + uint64(frame) // so that nothing passes by taking one id for the other
	c.send(gen.Header{SessionID: c.session, FrameID: frame}, gen.MsgFrameSubmit.With(request.Metadata), request.Body)
	for {
		p, err := c.receive()
		switch {
		case err != nil:
			return err
		case !c.isFor(frame, p.Header()):
		case p.Type() == gen.MessageResultPush:
			if c.bug == "refuses a degraded result" && gen.MsgResultPush.Read(p.Meta()).ResultClass == gen.ResultClassDegraded {
				return errors.New("an unknown class")
			}
			fmt.Printf("%q\n", p.Body())
			return nil
		case p.Type() == gen.MessageResultDrop && c.bug == "takes a bare drop for a result":
			return nil
		case p.Type() == gen.MessageResultDrop && c.bug != "waits after a bare drop", p.Type() == gen.MessageResultDropReason:
			return errors.New("dropped")
		}
	}
}
