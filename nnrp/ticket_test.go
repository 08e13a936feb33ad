package nnrp_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// storedTicket is NRTK version 1, which the authors' Python SDK reads to the same values. It must open in every release.
var storedTicket, _ = hex.DecodeString("4e52544b010001000700000006000000c0d401002900000000000000736563726574")

func TestAStoredTicketOpensWhole(t *testing.T) {
	ticket, err := nnrp.ParseTicket(storedTicket)
	require.NoError(t, err)
	require.EqualValues(t, 7, ticket.SessionID())
	require.Equal(t, "secret", string(ticket.ResumeToken()))
	require.Equal(t, 2*time.Minute, ticket.ResumeWindow())
	id, ok := ticket.ResumeFromOperationID()
	require.True(t, ok)
	require.EqualValues(t, 41, id)

	ticket.ResumeToken()[0] = 0
	asJSON, err := json.Marshal(ticket)
	require.NoError(t, err)
	var back nnrp.Ticket
	require.NoError(t, json.Unmarshal(asJSON, &back))
	data, err := back.MarshalBinary()
	require.NoError(t, err)
	require.Equal(t, storedTicket, data)
}

func TestBadTicketsNameTheirFault(t *testing.T) {
	with := func(at int, values ...byte) []byte {
		return slices.Replace(slices.Clone(storedTicket), at, at+len(values), values...)
	}
	for want, data := range map[string][]byte{
		"magic":            with(0, 'X'),
		"version":          with(4, 2),
		"flags":            with(6, 3),
		"session_id":       with(8, 0),
		"token":            with(12, 0)[:28],
		"flagged and zero": with(20, 0),
		"header alone":     storedTicket[:27],
		"cut short by 1":   storedTicket[:len(storedTicket)-1],
		"2 trailing bytes": slices.Concat(storedTicket, []byte("\r\n")),
	} {
		_, err := nnrp.ParseTicket(data)
		require.ErrorContains(t, err, want)
	}
	_, err := nnrp.Ticket{}.MarshalBinary()
	require.ErrorContains(t, err, "empty")
}

func TestPrintingATicketShowsNoToken(t *testing.T) {
	ticket, err := nnrp.ParseTicket(storedTicket)
	require.NoError(t, err)
	text, err := ticket.MarshalText()
	require.NoError(t, err)
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
		fmt.Fprintf(&out, verb, ticket)
		fmt.Fprintf(&out, verb, struct{ hidden nnrp.Ticket }{ticket})
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "ticket", ticket)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "ticket", &ticket)
	for _, form := range []string{"secret", "736563726574", "115 101 99", "0x73, 0x65", string(text)} {
		require.NotContains(t, out.String(), form)
	}
}

func FuzzTicket(f *testing.F) {
	f.Add(storedTicket)
	f.Add(storedTicket[:28])
	f.Fuzz(func(t *testing.T, data []byte) {
		if ticket, err := nnrp.ParseTicket(data); err == nil {
			again, err := ticket.MarshalBinary()
			require.NoError(t, err)
			require.Equal(t, data, again)
			require.NotZero(t, ticket.SessionID())
			require.NotEmpty(t, ticket.ResumeToken())
		}
	})
}
