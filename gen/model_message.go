package gen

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
