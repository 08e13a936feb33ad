package message

import "github.com/nnrpgo/nnrp-go/nnrp/gen"

// What the hand-written runtime takes for granted of the messages that it sends or acts on by itself. The compiler
// checks their structs; nnrpgen reads these lines, and refuses a schema that differs in the rest. Change a line only
// together with the code that names its message. docs/schema.md explains the words.
//
//nnrpgen:assumes ClientHello family=connection from=client for_connection
//nnrpgen:assumes ServerHelloAck family=connection from=server for_connection
//nnrpgen:assumes TransportProbe family=connection from=client for_connection
//nnrpgen:assumes TransportProbeAck family=connection from=server for_connection
//nnrpgen:assumes SessionOpen family=connection from=client for_connection
//nnrpgen:assumes SessionOpenAck family=connection from=server for_connection
//nnrpgen:assumes SessionClose family=connection from=client
//nnrpgen:assumes SessionCloseAck family=connection from=server for_connection
//nnrpgen:assumes Close family=connection from=client from=server
//nnrpgen:assumes Error family=connection from=client from=server
//nnrpgen:assumes Ping family=connection from=client from=server answer=PONG
//nnrpgen:assumes Pong family=connection from=client from=server
//nnrpgen:assumes FrameSubmit scope=operation from=client
//nnrpgen:assumes FrameCancel scope=frame from=client ends=cancelled
//nnrpgen:assumes Cancel scope=operation from=client ends=cancelled
//nnrpgen:assumes Supersede scope=operation ends=superseded
//nnrpgen:assumes ResultPush from=server terminal=success output
//nnrpgen:assumes ResultDrop scope=frame from=server terminal=dropped
//nnrpgen:assumes ResultDropReason scope=operation from=server terminal=dropped
//nnrpgen:assumes PartialResult scope=operation from=client from=server output
//nnrpgen:assumes Progress scope=operation from=client output
//nnrpgen:assumes Deadline scope=operation from=client
//nnrpgen:assumes ExpireAt scope=operation
//nnrpgen:assumes PriorityUpdate scope=operation from=client
//nnrpgen:assumes BudgetUpdate scope=operation from=client
//nnrpgen:assumes ObjectRef scope=operation from=client
//nnrpgen:assumes TraceContext scope=frame from=client
//nnrpgen:assumes FlowUpdate scope=session from=client from=server
//nnrpgen:assumes Backpressure scope=session
//nnrpgen:assumes CreditUpdate scope=session from=server
//nnrpgen:assumes ErrorRecoverable scope=session from=client from=server
//nnrpgen:assumes CapabilityNegotiation scope=session from=client from=server capabilities
//nnrpgen:assumes CachePut family=cache answer=CACHE_ACK
//nnrpgen:assumes CacheAck from=server
//nnrpgen:assumes CacheInvalidate family=cache
//nnrpgen:assumes CacheMiss from=server

// A reader knows NNRP from other protocols by its first four bytes, and peers judge a header by the rest of these.
//
//nnrpgen:assumes Header.magic at=0 type=u32 const=Magic
//nnrpgen:assumes Header.version_major const=VersionMajor
//nnrpgen:assumes Header.wire_format const=WireFormat
//nnrpgen:assumes Header.header_len const=HeaderSize

// The compiler checks that a constant fits where it is used. The rest are bounds that it cannot see.

// A port and a TLS protocol name have their limits, and a packet must hold a probe and have a size that fits any int.
//
//nnrpgen:requires DefaultPort > 0 && DefaultPort <= 65535
//nnrpgen:requires len(ALPN) > 0 && len(ALPN) <= 255
//nnrpgen:requires MaxPacketSize >= 1<<20 && MaxPacketSize < 1<<31

// Padding is worked out with a mask, and the SDK's extension types are a range.
//
//nnrpgen:requires BodyAlignment > 0 && BodyAlignment&(BodyAlignment-1) == 0
//nnrpgen:requires FirstSDKExtension <= LastSDKExtension

// Go peers tell their marks from fields left zero. A tag's flag lies above its number, and a refusal's low byte is a type.
//
//nnrpgen:requires GoPeerMark != 0
//nnrpgen:requires GoGrantsCredit == 1<<31
//nnrpgen:requires GoRefusal != 0 && GoRefusal&0xff == 0
//nnrpgen:requires GoAsksServer != 0 && GoAsksClient != 0 && GoAsksServer != GoAsksClient
//nnrpgen:requires GoInput != 0 && GoInputOverhead > 0

// A client tells the SDK's own drop reasons apart, and from none. Two that are equal stop the build here.
func _(reason gen.DropReason) {
	switch reason {
	case 0, gen.DropUnnamed, gen.DropInvalidBody, gen.DropBareBody, gen.DropNotInBody,
		gen.DropUnknownExtension, gen.DropDTypeMismatch, gen.DropShape, gen.DropSizeMismatch:
	}
}
