package fuzz_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// named chooses the cases with one of these names.
func named(names ...string) fuzz.Plan {
	return fuzz.Plan{Only: func(c fuzz.Case) bool { return slices.Contains(names, c.Name()) }}
}

// misreads makes the server see another value in a field of the header or the metadata of one message.
func (s *subject) misreads(t gen.MessageType, name string, read func(uint64) uint64) {
	layout, at := t.Info().Metadata, gen.HeaderSize
	if name == "frame_id" {
		layout, at = rawpacket.HeaderLayout, 0
	}
	field := rawpacket.Field(layout, name)
	s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
		if p.Type() == t && len(p.Meta()) == t.Info().MetadataSize {
			rawpacket.Put(p[at:], field, read(rawpacket.Get(p[at:], field)))
		}
		return p
	}
}

func swap(from, to uint64) func(uint64) uint64 {
	return func(n uint64) uint64 {
		if n == from {
			return to
		}
		return n
	}
}

func low16(n uint64) uint64 { return n & 0xffff }

// strictEcho sends a partial result too, and refuses a body that it cannot read.
func strictEcho(ctx context.Context, op *nnrp.Operation) error {
	if _, err := op.Request().Payloads(); err != nil {
		return err
	}
	if err := op.Partial(ctx, []byte("token")); err != nil {
		return err
	}
	return echo(ctx, op)
}

func TestSlightFaultsAreFound(t *testing.T) {
	for _, test := range []struct {
		name, rule string
		verdict    fuzz.Verdict
		detail     string
		plant      func(*subject)
	}{
		{"an enum is one too long", "FRAME_SUBMIT.submit_mode_known", fuzz.Accepted, "answered", func(s *subject) {
			s.misreads(gen.MessageFrameSubmit, "submit_mode", swap(3, 0))
		}},
		{"an enum is one too short", "OBJECT_RELEASE.valid", fuzz.Refused, "release_reason", func(s *subject) {
			s.misreads(gen.MessageObjectRelease, "release_reason", swap(7, 8))
		}},
		{"one reserved byte of a control is not checked", "CANCEL.reserved_24", fuzz.Accepted, "answered", func(s *subject) {
			s.misreads(gen.MessageCancel, "reserved_24", func(n uint64) uint64 { return n &^ 0xff0000 })
		}},
		{"a mask is too wide", "BUDGET_UPDATE.flags_known", fuzz.Accepted, "treated as a valid message", func(s *subject) {
			s.misreads(gen.MessageBudgetUpdate, "flags", swap(1<<9, 0))
		}},
		{"a frame id is cut", "FRAME_SUBMIT.valid", fuzz.Garbled, "which had no submit", func(s *subject) {
			s.misreads(gen.MessageFrameSubmit, "frame_id", low16)
		}},
		{"a partial names another operation", "FRAME_SUBMIT.valid", fuzz.Garbled, "names operation 2 on the frame of operation 7", func(s *subject) {
			s.misreads(gen.MessageFrameSubmit, "operation_id", swap(7, 2))
		}},
		{"a probe id is cut", "TRANSPORT_PROBE.valid", fuzz.Garbled, "is for probe 0", func(s *subject) {
			s.misreads(gen.MessageTransportProbe, "probe_id", low16)
		}},
		{"two terminals", "FRAME_SUBMIT.valid", fuzz.Garbled, "after its operation's terminal", func(s *subject) {
			s.onLink = func(link *nnrptest.Link) { link.ToClient.DoubleTerminals() }
		}},
		{"no terminal", "FRAME_SUBMIT.valid", fuzz.Hung, "no terminal", func(s *subject) {
			s.onLink = func(link *nnrptest.Link) { link.ToClient.DelayTerminals(10 * time.Second) }
		}},
		{"a short read", "SESSION_OPEN.split", fuzz.Refused, "hung up", func(s *subject) {
			s.filter = func(p rawpacket.Packet, _ net.Conn) []byte { return p }
			s.onPart = (*nnrptest.Link).Cut
		}},
		{"a descriptor's flags are one too many", "FRAME_SUBMIT.TypedPayloadDescriptor.descriptor_flags_known", fuzz.Accepted, "in a body", func(s *subject) {
			flags := rawpacket.Field(gen.LayoutOf("TypedPayloadDescriptor"), "descriptor_flags")
			s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
				if p.Type() == gen.MessageFrameSubmit && len(p.Body()) > gen.BodyRegionPreludeSize+flags.Offset {
					p.Body()[gen.BodyRegionPreludeSize+flags.Offset] &^= 0x10
				}
				return p
			}
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				assert.Empty(t, run(t, newSubject(t, strictEcho).target(), named(test.rule)).findings(), "with no fault")

				s := newSubject(t, strictEcho)
				test.plant(s)
				got := run(t, s.target(), named(test.rule))
				require.Equal(t, []string{test.rule + " " + string(test.verdict)}, got.findings())
				assert.Contains(t, got[test.verdict][0].Detail, test.detail)
				assert.NotEmpty(t, got[test.verdict][0].Source)
				time.Sleep(time.Minute) // for the last packets
			})
		})
	}
}

func TestAServerWithLittleRoomIsJudgedRightly(t *testing.T) {
	for name, limit := range map[string]func(*nnrp.Limits){
		"two sessions":     func(l *nnrp.Limits) { l.MaxSessions = 2 },
		"nine sessions":    func(l *nnrp.Limits) { l.MaxSessions = 9 },
		"nine connections": func(l *nnrp.Limits) { l.MaxConnections = 9 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limits := nnrp.DefaultLimits()
				limit(&limits)
				s := newSubject(t, echo, nnrp.WithLimits(limits))
				s.onLink = func(link *nnrptest.Link) { link.ToClient.Delay(5 * time.Millisecond) } // so that cases overlap
				s.misreads(gen.MessageSessionOpen, "session_flags", swap(0x40, 0))
				got := run(t, s.target(), named("SESSION_OPEN.valid", "SESSION_OPEN.session_flags_known", "CANCEL.valid", "CANCEL.flags_known"))
				assert.Equal(t, []string{"SESSION_OPEN.session_flags_known accepted"}, got.findings())
				for _, r := range got[fuzz.Unknown] {
					isInOrder := strings.Contains(r.Detail, "already has a finding") || strings.Contains(r.Detail, "deadline_expired")
					assert.True(t, isInOrder, "%s %s: %s", r.Name(), r.Edge, r.Detail)
				}
				time.Sleep(time.Minute) // for the last packets
			})
		})
	}
}

func TestCasesRunSideBySide(t *testing.T) {
	took := map[int]time.Duration{}
	for _, jobs := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			target, start := newSubject(t, echo).target(), time.Now()
			target.Jobs = jobs
			assert.Empty(t, run(t, target, named("SESSION_OPEN.split")).findings())
			took[jobs] = time.Since(start) // on the bubble's clock
		})
	}
	assert.Less(t, 3*took[8], took[1])
}

func TestACrashAmongManyCasesNamesItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, echo)
		s.onLink = func(link *nnrptest.Link) { link.ToClient.Delay(5 * time.Millisecond) }
		s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
			if p.Type() == gen.MessageBudgetUpdate && p.Rule() == "flags_known" && p.Meta()[37] == 0x10 {
				time.AfterFunc(5*time.Millisecond, func() { s.crash(true) })
			}
			return p
		}
		got := run(t, s.target(), named("BUDGET_UPDATE.flags_known"))
		require.Len(t, got[fuzz.Died], 1)
		suspects := got[fuzz.Died][0].Suspects
		assert.True(t, slices.ContainsFunc(suspects, func(c fuzz.Case) bool { return c.Edge == "flags=0x1000" }), "%v", suspects)
		time.Sleep(time.Minute) // for the last packets
	})
}
