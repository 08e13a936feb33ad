package nnrp

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/registry"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Ticket lets [Client.ResumeSession] take a session up again. Where the server knows no identity
// of its clients, whoever holds the bytes can do so, so store them as a secret.
// Printing a Ticket never shows its token.
type Ticket struct {
	header gen.TicketHeader
	token  func() []byte // a func, so that no formatting verb can reach the bytes
	// options is how the session was opened. A ticket that was stored has lost it.
	options *sessionConfig
}

// portable is the part of a session's options that its ticket keeps. The rest belongs to its client:
// credentials, above all, must not follow a ticket into other hands or to another server.
func (c sessionConfig) portable() *sessionConfig {
	c.credentials, c.plaintextOK, c.cacheHints = nil, false, nil
	c.discardEvents, c.onChange = false, nil
	return &c
}

// restore returns a client's defaults with all that the ticket knows of its session put in their place.
func (t Ticket) restore(defaults sessionConfig) sessionConfig {
	if t.options == nil {
		registry.Recall(t.secret(), &defaults.open)
		return defaults
	}
	c := *t.options
	c.credentials, c.plaintextOK, c.cacheHints = defaults.credentials, defaults.plaintextOK, defaults.cacheHints
	return c
}

var errEmptyTicket = errors.New("nnrp: the ticket is empty: get one from Session.Ticket or ParseTicket")

func newTicket(header gen.TicketHeader, token []byte) Ticket {
	header.ResumeTokenBytes = uint32(len(token))
	return Ticket{header: header, token: func() []byte { return token }}
}

// ParseTicket reads the bytes of [Ticket.MarshalBinary], or of any other SDK's NRTK version 1 ticket.
func ParseTicket(data []byte) (Ticket, error) {
	if len(data) < gen.TicketHeaderSize {
		return Ticket{}, fmt.Errorf("nnrp: the ticket is cut short: it has %d bytes, and its header alone takes %d", len(data), gen.TicketHeaderSize)
	}
	var header gen.TicketHeader
	if err := header.UnmarshalBinary(data[:gen.TicketHeaderSize]); err != nil {
		return Ticket{}, fmt.Errorf("nnrp: not a valid ticket: %w", err)
	}
	token := data[gen.TicketHeaderSize:]
	switch extra := int64(len(token)) - int64(header.ResumeTokenBytes); {
	case extra < 0:
		return Ticket{}, fmt.Errorf("nnrp: the ticket is cut short by %d bytes", -extra)
	case extra > 0:
		return Ticket{}, fmt.Errorf("nnrp: the ticket has %d trailing bytes: it is binary, and must be stored unchanged", extra)
	case header.Flags&gen.TicketHasOperationID != 0 && header.ResumeFromOperationID == 0:
		return Ticket{}, errors.New("nnrp: not a valid ticket: its operation id is flagged and zero")
	}
	return newTicket(header, bytes.Clone(token)), nil
}

// SessionID is the session that the ticket resumes.
func (t Ticket) SessionID() uint32 { return t.header.SessionID }

// ResumeToken returns a copy of the server's opaque proof.
func (t Ticket) ResumeToken() []byte { return bytes.Clone(t.secret()) }

// ResumeFromOperationID is the highest operation id that had ended with an answer from the server
// when the ticket was taken, if any had. A resumed session counts as having ended all the ids that it skipped.
func (t Ticket) ResumeFromOperationID() (id uint64, ok bool) {
	if t.header.Flags&gen.TicketHasOperationID == 0 {
		return 0, false
	}
	return t.header.ResumeFromOperationID, true
}

// ResumeWindow is how long the server keeps the session: from the disconnect on a Go server, and
// from the open on a Rust one.
func (t Ticket) ResumeWindow() time.Duration {
	return time.Duration(t.header.ResumeWindowMs) * time.Millisecond
}

// String describes the ticket without its token.
func (t Ticket) String() string { return fmt.Sprintf("ticket for session %d", t.header.SessionID) }

// MarshalBinary returns the ticket in the NRTK version 1 form.
func (t Ticket) MarshalBinary() ([]byte, error) {
	if t.token == nil {
		return nil, errEmptyTicket
	}
	data, err := t.header.MarshalBinary()
	return append(data, t.token()...), err
}

// UnmarshalBinary is [ParseTicket] for encoders such as gob.
func (t *Ticket) UnmarshalBinary(data []byte) error {
	parsed, err := ParseTicket(data)
	if err == nil {
		*t = parsed
	}
	return err
}

// MarshalText returns the binary form in base64, so that JSON stores the ticket whole.
func (t Ticket) MarshalText() ([]byte, error) {
	data, err := t.MarshalBinary()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText reads the form of MarshalText.
func (t *Ticket) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("nnrp: not a valid ticket: %w", err)
	}
	return t.UnmarshalBinary(data)
}

// LogValue keeps log/slog, which prefers MarshalText to String, from recording the token.
func (t Ticket) LogValue() slog.Value { return slog.StringValue(t.String()) }

func (t Ticket) secret() []byte {
	if t.token == nil {
		return nil
	}
	return t.token()
}
