package gen

import (
	"fmt"
	"strings"
)

// The receivers that a message may have a method on.
const (
	onSession       = "session"
	onOperation     = "operation"
	onServerSession = "server_session"
)

var receivers = []string{onSession, onOperation, onServerSession}

// The values of the built-in enums that the generator acts on.
const (
	tailNone     = "none"
	tailFree     = "free"
	tailDeclared = "declared"

	scopeSession   = "session"
	scopeOperation = "operation"
	scopeFrame     = "frame"

	terminalSuccess = "success"
)

// message is one type of packet: the header, then a struct as its metadata, then a body. It becomes an entry in the
// tables from which the runtime learns how to treat it, a check of whole packets, and the methods that send it.
type message struct {
	decl

	// What it is on the wire.
	code           *enumValue // its name is in capitals, as the protocol's documents write it
	metadata       *layout    // nil when it has none
	tail           *enumValue // the shape of its body: tailNone, tailFree or tailDeclared
	capabilities   bool       // its body is a list of capability tokens
	longerMetadata bool       // bytes past the metadata's end are ignored
	strayBody      bool       // it has no tail, yet a body is ignored
	copies         []fieldCopy
	rules          []*rule      // checked after those of its metadata; they may name fields of the header
	examples       []assignment // valid values, which generated tests vary
	ownExamples    bool         // they are not just those of its struct

	// How the runtime treats it.
	family                 *enumValue // the part of the protocol that it belongs to
	scope                  *enumValue // how it names what it is about: scopeSession, scopeOperation or scopeFrame
	fromClient, fromServer bool
	terminal               *enumValue // the outcome, if it is the answer that finishes an operation
	ends                   *enumValue // the state, if it ends an operation without an answer, as a cancel does
	output                 bool       // it is of no use once its operation has been called off
	forConnection          bool       // the connection handles it, whatever session its header names
	goOnly                 bool       // the Rust runtime's C ABI cannot send it
	exchange               *exchange  // nil unless it is a question or an answer

	senderSpec, bodySpec string // where the specification says who sends it, and that it has no body

	methods map[string]string // the name of the method that sends it, by receiver
}

// fieldCopy is a field of the header that a sender takes from the metadata, such as a trace id. Both have one type.
type fieldCopy struct{ to, from *field }

// handle is the name of the constant that ties the message to its struct.
func (m *message) handle() string { return "Msg" + m.name }

// tails returns the declared parts of the body, if it has any.
func (m *message) tails() []*tail {
	if m.metadata == nil {
		return nil
	}
	return m.metadata.tails
}

// exchange pairs a question with the message that answers it, so that a session's method for the question can wait
// for the answer. Both messages point to it, and neither is in another exchange.
type exchange struct {
	question, answer *message
	key              *key     // nil when answers come in the order of their questions
	refusal          *refusal // nil when no answer says no
}

// refusal tells which answers of an exchange say no. Its declaration is the error that the waiting method then
// returns, such as ErrCacheRejected.
type refusal struct {
	decl
	source string           // the condition as the schema writes it
	when   *expr            // the same, parsed, over the answer's metadata
	shows  []*field         // what the error's text gives
	named  map[*field]*enum // for a plain number among those, the enum that names its values
}

// answer returns the message that answers m, or nil.
func (m *message) answer() *message {
	if m.exchange == nil || m.exchange.question != m {
		return nil
	}
	return m.exchange.answer
}

// question returns the message that m answers, or nil.
func (m *message) question() *message {
	if m.exchange == nil || m.exchange.answer != m {
		return nil
	}
	return m.exchange.question
}

// traits puts what the schema says of the message into words, for generated tests and the runtime's assumptions.
func (m *message) traits() string {
	words := []string{m.code.name, "family=" + m.family.name, "scope=" + m.scope.name, "tail=" + m.tail.name}
	add := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	if m.metadata != nil {
		add(true, fmt.Sprintf("metadata=%s/%d", m.metadata.name, m.metadata.size))
	}
	add(len(m.tails()) > 0, fmt.Sprint("parts=", len(m.tails())))
	add(m.fromClient, "from=client")
	add(m.fromServer, "from=server")
	if m.ends != nil {
		add(true, "ends="+m.ends.name)
	}
	if m.terminal != nil {
		add(true, "terminal="+m.terminal.name)
	}
	add(m.capabilities, "capabilities")
	add(m.output, "output")
	add(m.forConnection, "for_connection")
	add(m.goOnly, "go_only")
	if answer := m.answer(); answer != nil {
		add(true, "answer="+answer.code.name)
	}
	add(m.question() != nil, "answers")
	return strings.Join(words, " ")
}
