package message

import (
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Between Go peers, input to a running operation travels as these messages. Each has the operation's frame, and
// gen.GoInput as its view id, which tells it from one that a program sends by hand.
//
//	PROGRESS, queued          client  ahead of the submit: input will follow
//	CREDIT_UPDATE             server  the client may send while the cost of all its pieces is below this window
//	PARTIAL_RESULT            client  one piece
//	PROGRESS, input_received  client  there is no more
//
// The window only grows, so nothing has to be matched. A piece may overshoot it, so one of any size can be sent.

// InputHeader is the header of such a message.
func InputHeader(frame uint32) gen.Header { return gen.Header{FrameID: frame, ViewID: gen.GoInput} }

// IsInput tells whether a message has such a header.
func IsInput(h *gen.Header) bool { return h.ViewID == gen.GoInput && h.FrameID != 0 }

// The stages of the PROGRESS messages.
const (
	InputFollows = gen.StageQueued
	InputEnds    = gen.StageInputReceived
)

// InputStage returns the message for one of those.
func InputStage(stage gen.Stage) gen.TypedMetadata {
	return gen.MsgProgress.With(gen.ProgressMetadata{StageCode: stage, PercentX100: gen.PercentUnknown})
}

// InputCredit returns the message that sets an operation's window.
func InputCredit(operationID, window uint64) gen.TypedMetadata {
	return gen.MsgCreditUpdate.With(gen.PressureMetadata{ScopeID: operationID, CreditWindow: window, Flags: gen.PressureAppliesToOperation})
}

// InputCost is what a piece of so many bytes counts for in the window.
func InputCost(size int) uint64 { return gen.GoInputOverhead + uint64(size) }
