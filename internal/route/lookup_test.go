package route_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/nnrpgo/nnrp-go/internal/route"
)

type answer int

const (
	records answer = iota
	noRecords
	noSuchName
	serverFailure
)

// resolverFor returns the standard resolver, on a name server in memory.
func resolverFor(a, aaaa answer) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerQuery(server, map[dnsmessage.Type]answer{dnsmessage.TypeA: a, dnsmessage.TypeAAAA: aaaa})
		return client, nil
	}}
}

func answerQuery(conn net.Conn, answers map[dnsmessage.Type]answer) {
	defer conn.Close()
	var size uint16
	_ = binary.Read(conn, binary.BigEndian, &size)
	query, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
	var m dnsmessage.Message
	if m.Unpack(query) != nil {
		return
	}
	question := m.Questions[0]
	m.Response, m.Authoritative, m.Additionals = true, true, nil
	switch answers[question.Type] {
	case records:
		var body dnsmessage.ResourceBody = &dnsmessage.AResource{A: [4]byte{10, 0, 0, 2}}
		if question.Type == dnsmessage.TypeAAAA {
			body = &dnsmessage.AAAAResource{AAAA: [16]byte{0: 0xfd, 15: 2}}
		}
		m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: body}}
	case noSuchName:
		m.RCode = dnsmessage.RCodeNameError
	case serverFailure:
		m.RCode = dnsmessage.RCodeServerFailure
	}
	reply, _ := m.Pack()
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

func TestRecordsGoOnlyWhenTheDNSSaysSo(t *testing.T) {
	v4, both := []string{"10.0.0.1"}, []string{"10.0.0.1", "fd00::1"}
	for name, c := range map[string]struct {
		a, aaaa     answer
		known, want []string
	}{
		"both change":               {records, records, both, []string{"10.0.0.2", "fd00::2"}},
		"IPv4 fails":                {serverFailure, records, both, []string{"10.0.0.1", "fd00::2"}},
		"IPv6 fails":                {records, serverFailure, both, []string{"10.0.0.2", "fd00::1"}},
		"both fail":                 {serverFailure, serverFailure, both, both},
		"the only family fails":     {serverFailure, noRecords, v4, v4},
		"the unused family fails":   {records, serverFailure, v4, []string{"10.0.0.2"}},
		"IPv6 is withdrawn":         {records, noRecords, both, []string{"10.0.0.2"}},
		"the last record is":        {noRecords, noRecords, v4, nil},
		"the name no longer exists": {noSuchName, noSuchName, both, nil},
	} {
		for range 20 { // the resolver reports whichever failure came last
			ips, _ := route.LookUp(t.Context(), resolverFor(c.a, c.aaaa), "workers.test.", c.known)
			assert.Equal(t, c.want, ips, name)
		}
	}
}
