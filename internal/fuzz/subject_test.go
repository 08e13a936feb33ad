package fuzz_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func echo(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }

// subject is our server, in memory, behind a filter that can give it a fault.
type subject struct {
	server *nnrptest.Server
	// filter sees each packet on its way in, and returns what the server gets in its place.
	filter func(p rawpacket.Packet, conn net.Conn) []byte
	// onLink sees each link before its first byte, and onPart each write that is not of whole packets.
	onLink, onPart func(*nnrptest.Link)

	mu    sync.Mutex
	links []*nnrptest.Link
	down  bool
}

func newSubject(t *testing.T, handler nnrp.HandlerFunc, options ...nnrp.ServerOption) *subject {
	return &subject{server: nnrptest.NewServer(t, handler, append(options, nnrp.WithLogger(slog.New(slog.DiscardHandler)))...)}
}

// crash cuts every connection, and takes no more if stayDown.
func (s *subject) crash(stayDown bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, link := range s.links {
		link.Cut()
	}
	s.links, s.down = nil, stayDown
}

type filteredConn struct {
	net.Conn
	*subject
	link *nnrptest.Link
}

func (c filteredConn) Write(data []byte) (int, error) {
	if len(data) < gen.HeaderSize || !bytes.HasPrefix(data, []byte(gen.Magic)) {
		if c.onPart != nil {
			c.onPart(c.link)
		}
		return c.Conn.Write(data)
	}
	var passed []byte
	for rest := data; len(rest) > 0; {
		size, err := 0, io.ErrUnexpectedEOF
		if len(rest) >= gen.HeaderSize {
			size, err = rawpacket.Packet(rest).Size()
		}
		if err != nil || size > len(rest) {
			passed = append(passed, rest...)
			break
		}
		passed, rest = append(passed, c.filter(slices.Clone(rest[:size]), c.link.Server)...), rest[size:]
	}
	_, err := c.Conn.Write(passed)
	return len(data), err
}

func (s *subject) target() fuzz.Target {
	request := nnrp.TokenRequest("hello")
	return fuzz.Target{Submit: request.Metadata, Body: request.Body, Wait: 2 * time.Second, Dial: func(context.Context) (net.Conn, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.down {
			return nil, errors.New("connection refused")
		}
		link := nnrptest.NewLink()
		if s.onLink != nil {
			s.onLink(link)
		}
		s.server.Accept(link)
		if s.filter == nil {
			return link.Client, nil
		}
		s.links = append(s.links, link)
		return filteredConn{link.Client, s, link}, nil
	}}
}

// results are those of a run, by verdict.
type results map[fuzz.Verdict][]fuzz.Result

func (r results) add(result fuzz.Result) error {
	r[result.Verdict] = append(r[result.Verdict], result)
	return nil
}

// findings are each "NAME verdict".
func (r results) findings() (names []string) {
	for verdict, all := range r {
		for _, result := range all {
			if verdict.IsFinding() {
				names = append(names, fmt.Sprint(result.Name(), " ", verdict))
			}
		}
	}
	return names
}

func run(t *testing.T, target fuzz.Target, plan fuzz.Plan) results {
	got := results{}
	require.NoError(t, fuzz.Run(t.Context(), target, plan, got.add))
	return got
}

func only(messages ...gen.MessageType) func(fuzz.Case) bool {
	return func(c fuzz.Case) bool {
		return slices.ContainsFunc(messages, func(t gen.MessageType) bool { return t.String() == c.Message })
	}
}
