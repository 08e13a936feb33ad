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

// message is one type of packet.
type message struct {
	decl
	code                   *enumValue // its name is in capitals, as the protocol's documents write it
	metadata               *layout    // nil when it has none
	family, scope, tail    *enumValue
	fromClient, fromServer bool
	ends, terminal         *enumValue
	capabilities           bool
	longerMetadata         bool // bytes past the metadata's end are ignored
	strayBody              bool // it has no tail, yet a body is ignored
	output                 bool // it is of no use once its operation has been called off
	forConnection          bool // the connection handles it, whatever session its header names
	goOnly                 bool // the Rust runtime's C ABI cannot send it
	copies                 []fieldCopy
	exchange               *exchange // nil unless it is a question or an answer
	methods                map[string]string
	rules                  []*rule
	examples               []assignment
	ownExamples            bool // they are not just those of its struct
}

// fieldCopy is a field of the header that a sender takes from the metadata.
type fieldCopy struct{ to, from *field }

// handle is the name of the constant that ties the message to its struct.
func (m *message) handle() string { return "Msg" + m.name }

func (m *message) tails() []*tail {
	if m.metadata == nil {
		return nil
	}
	return m.metadata.tails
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
