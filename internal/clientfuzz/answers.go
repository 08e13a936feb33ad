package clientfuzz

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// own stands for the conversation's session, frame or operation, in any field that names one.
	own = 1
	// other is no session, frame or operation of the client's, but looks like its first in 16 bits.
	other = 0x1_0001

	// roomyLimit is the credit and the limit on operations that an honest server gives.
	roomyLimit = 16

	// trueText is the text of a request's result. As it is sent, it gets the request's number.
	trueText = "nnrp-result-0000"
	// falseText is in a result that a client must not take.
	falseText = "nnrp-not-yours"
)

// resultText is the text of the result of a command's nth request.
func resultText(n int) []byte { return fmt.Appendf(nil, "nnrp-result-%04d", n%10_000) }

// ids are those of one request.
type ids struct {
	session, frame uint32
	operation      uint64
	number         int // among the command's requests, from 1
}

// fill returns a copy of p, which need not be valid, that has these ids where p has own.
func (ids ids) fill(p rawpacket.Packet) rawpacket.Packet {
	p = bytes.ReplaceAll(p, []byte(trueText), resultText(ids.number))
	values := map[string]uint64{"session_id": uint64(ids.session), "frame_id": uint64(ids.frame), "operation_id": ids.operation}
	for _, field := range fieldsOf(p) {
		for suffix, id := range values {
			if strings.HasSuffix(field.Name, suffix) && rawpacket.Get(p, field) == own {
				rawpacket.Put(p, field, id)
			}
		}
	}
	return p
}

var headerFields = slices.Concat(rawpacket.HeaderLayout.Fields, rawpacket.HeaderLayout.Fixed)

// fieldsOf lists the fields, constants and reserved ranges that p has room for, with offsets from its start.
func fieldsOf(p rawpacket.Packet) []gen.LayoutField {
	fields := slices.Clone(headerFields)
	info := p.Type().Info()
	if info == nil || info.Metadata == nil {
		return fields
	}
	size := len(p.Meta())
	for _, field := range slices.Concat(info.Metadata.Fields, info.Metadata.Fixed) {
		if field.Offset+field.Width <= size {
			field.Offset += gen.HeaderSize
			fields = append(fields, field)
		}
	}
	return fields
}

// packet panics on metadata that is invalid.
func packet(header gen.Header, m gen.TypedMetadata, body []byte) rawpacket.Packet {
	meta, err := m.Metadata.AppendBinary(nil)
	if err != nil {
		panic(fmt.Errorf("the fuzzer's own %v: %w", m.Type, err))
	}
	header.Type = m.Type
	return rawpacket.New(header, meta, body)
}

var (
	ofSession = gen.Header{SessionID: own}
	ofRequest = gen.Header{SessionID: own, FrameID: own}
)

func helloAck(hello gen.ClientHelloMetadata) rawpacket.Packet {
	ack := message.AnswerHello(hello, gen.NamedValues[gen.ProfileID]())
	ack.MaxConcurrentFrames, ack.MaxBodyBytes = roomyLimit, gen.MaxPacketSize
	return packet(gen.Header{}, gen.MsgServerHelloAck.With(ack), nil)
}

func openAck(open gen.SessionOpenMetadata) rawpacket.Packet {
	return packet(ofSession, gen.MsgSessionOpenAck.With(gen.SessionOpenAckMetadata{
		SessionID: own, AcceptedProfileID: open.ProfileID, AcceptedPriorityClass: open.PriorityClass,
		SchemaID: open.SchemaID, SchemaVersion: open.SchemaVersion, LeaseTTLMs: open.LeaseTTLHintMs,
		GrantedOperationCredit: roomyLimit, MaxInFlightOperations: roomyLimit,
	}), nil)
}

func openRefusal(status gen.SessionStatus) rawpacket.Packet {
	const why = "no room"
	ack := gen.SessionOpenAckMetadata{SessionStatus: status, SessionErrorCode: gen.SessionErrorLimitReached, SessionExtensionBytes: uint32(len(why))}
	return packet(gen.Header{}, gen.MsgSessionOpenAck.With(ack), []byte(why))
}

// result holds one token chunk.
func result(text string) rawpacket.Packet {
	chunk := gen.TypedPayloadDescriptor{
		PayloadKind: gen.PayloadKindTokenChunk, ProfileID: gen.ProfileToken, StreamSemantics: gen.StreamAppend,
		SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion,
	}
	table, parts, err := body.OnePayload(chunk, body.Parts{[]byte(text)})
	if err != nil {
		panic(fmt.Errorf("the fuzzer's own result: %w", err))
	}
	return packet(ofRequest, gen.MsgResultPush.With(table.ResultMetadata()), wire.Join(parts))
}

func partial(sequence uint64, text string) rawpacket.Packet {
	m := gen.PartialResultMetadata{OperationID: own, ResultSequence: sequence, BodyBytes: uint32(len(text))}
	return packet(ofRequest, gen.MsgPartialResult.With(m), []byte(text))
}

func drop(diagnostic string) rawpacket.Packet {
	m := gen.ResultDropReasonMetadata{
		OperationID: own, DropReasonCode: gen.DropDeadlineExpired, SourceRole: gen.RoleServer, DiagnosticBytes: uint32(len(diagnostic)),
	}
	return packet(ofRequest, gen.MsgResultDropReason.With(m), []byte(diagnostic))
}

func closeAck(status gen.SessionCloseStatus) rawpacket.Packet {
	return packet(ofSession, gen.MsgSessionCloseAck.With(gen.SessionCloseAckMetadata{CloseStatus: status}), nil)
}
