package fuzz_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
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

func TestOurServerHasNoFinding(t *testing.T) {
	for name, handler := range map[string]nnrp.HandlerFunc{
		"echo":  echo,
		"holds": func(ctx context.Context, _ *nnrp.Operation) error { <-ctx.Done(); return ctx.Err() },
		"refuses": func(context.Context, *nnrp.Operation) error {
			return &nnrp.DropError{Reason: gen.DropCapabilityMismatch}
		},
		"streams": func(ctx context.Context, op *nnrp.Operation) (err error) {
			for i := 0; i < 20 && err == nil; i++ {
				time.Sleep(30 * time.Millisecond)
				err = op.Partial(ctx, []byte("token"))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				got := run(t, newSubject(t, handler, nnrp.WithCache(nnrp.CacheLimits{})).target(), fuzz.Plan{Seed: 1, Random: 100})
				assert.Empty(t, got.findings())
				assert.Less(t, time.Since(start), time.Minute, "on the bubble's clock")
				if name == "echo" {
					assert.Empty(t, slices.DeleteFunc(got[fuzz.Unknown], func(r fuzz.Result) bool { return r.Want == fuzz.Accept }), "only a valid message may be dropped")
				}
				time.Sleep(time.Second) // for the last handlers
			})
		})
	}
}

func TestEachKindOfFaultIsFoundAndReplayed(t *testing.T) {
	isBadBudget := func(p rawpacket.Packet) bool {
		return p.Type() == gen.MessageBudgetUpdate && p.Rule() == "flags_known"
	}
	for want, fault := range map[string]func(s *subject, p rawpacket.Packet, conn net.Conn) []byte{
		"BUDGET_UPDATE.flags_known accepted": func(*subject, rawpacket.Packet, net.Conn) []byte { return nil },
		"BUDGET_UPDATE.flags_known died":     func(s *subject, _ rawpacket.Packet, _ net.Conn) []byte { s.crash(false); return nil },
		"BUDGET_UPDATE.flags_known hung": func(_ *subject, p rawpacket.Packet, _ net.Conn) []byte {
			return p.With(nil, make([]byte, 1000))[:gen.HeaderSize]
		},
		"BUDGET_UPDATE.flags_known garbled": func(_ *subject, p rawpacket.Packet, conn net.Conn) []byte {
			_, _ = conn.Write(p)
			return nil
		},
		"BUDGET_UPDATE.valid refused": nil,
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSubject(t, echo)
				s.filter = func(p rawpacket.Packet, conn net.Conn) []byte {
					if fault == nil && p.Type() == gen.MessageBudgetUpdate {
						conn.Close()
					} else if fault != nil && isBadBudget(p) {
						return fault(s, p, conn)
					}
					return p
				}
				got := run(t, s.target(), fuzz.Plan{Only: only(gen.MessageBudgetUpdate, gen.MessageRouteHint), Random: 20})
				require.Equal(t, []string{want}, got.findings())

				text, err := json.Marshal(got[fuzz.Verdict(strings.Fields(want)[1])])
				require.NoError(t, err)
				var cases []fuzz.Case
				require.NoError(t, json.Unmarshal(text, &cases))
				replayed, mended := results{}, results{}
				require.NoError(t, fuzz.Replay(t.Context(), s.target(), cases, replayed.add))
				assert.Equal(t, []string{want}, replayed.findings())
				require.NoError(t, fuzz.Replay(t.Context(), newSubject(t, echo).target(), cases, mended.add))
				assert.Len(t, mended[fuzz.Pass], 1)
			})
		})
	}
}

func TestAServerThatLacksATypeRefusesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, echo)
		s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
			if p.Type() == gen.MessageCreditUpdate {
				rawpacket.Put(p, rawpacket.Field(rawpacket.HeaderLayout, "type"), 0xee)
			}
			return p
		}
		got := run(t, s.target(), fuzz.Plan{Only: only(gen.MessageCreditUpdate)})
		assert.Contains(t, got.findings(), "CREDIT_UPDATE.valid refused")
	})
}

// These checks are hand-written, so tests/fuzz has no mutants of them. A server without one says nothing.
func TestAMissingHandWrittenCheckIsFound(t *testing.T) {
	tried := map[string]bool{}
	for _, c := range fuzz.Cases() {
		if tried[c.Name()] || !slices.Contains([]string{"sender", "frame_of_another", rawpacket.RuleCapabilities}, c.Rule) {
			continue
		}
		tried[c.Name()] = true
		synctest.Test(t, func(t *testing.T) {
			s, bad := newSubject(t, echo), rawpacket.Packet(c.Packets[0])
			s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
				if p.Type() == bad.Type() && bytes.Equal(p[gen.HeaderSize:], bad[gen.HeaderSize:]) {
					return nil
				}
				return p
			}
			got := results{}
			require.NoError(t, fuzz.Replay(t.Context(), s.target(), []fuzz.Case{c}, got.add))
			assert.Equal(t, []string{c.Name() + " accepted"}, got.findings())
		})
	}
}

func TestAServerThatStaysDownEndsTheRun(t *testing.T) {
	// The second is run early, to judge the valid message by.
	for _, rule := range []string{"", "tail_length", "flags_known"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSubject(t, echo)
			s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
				if p.Type() == gen.MessageBudgetUpdate && p.Rule() == rule {
					s.crash(true)
				}
				return p
			}
			plan := fuzz.Plan{Only: only(gen.MessageBudgetUpdate, gen.MessageRouteHint), Duration: time.Hour}
			got := run(t, s.target(), plan)
			assert.Equal(t, []string{fuzz.Case{Message: "BUDGET_UPDATE", Rule: rule}.Name() + " died"}, got.findings())
			assert.False(t, slices.ContainsFunc(got[fuzz.Pass], func(r fuzz.Result) bool { return r.Name() == "ROUTE_HINT.flags_known" }))
			planned := slices.DeleteFunc(fuzz.Cases(), func(c fuzz.Case) bool { return !plan.Only(c) })
			assert.Len(t, slices.Concat(got[fuzz.Pass], got[fuzz.Unknown], got[fuzz.Died]), len(planned))
		})
	}
}

func TestSilenceIsNoPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, echo)
		s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
			if p.Rule() != "" {
				return nil
			}
			return p
		}
		got := run(t, s.target(), fuzz.Plan{Only: only(gen.MessageCreditUpdate, gen.MessageTransportProbe)})
		assert.Empty(t, got.findings())
		for verdict, message := range map[fuzz.Verdict]string{fuzz.Pass: "TRANSPORT_PROBE", fuzz.Unknown: "CREDIT_UPDATE"} {
			require.NotEmpty(t, got[verdict])
			for _, result := range got[verdict] {
				assert.True(t, result.Message == message || result.Want == fuzz.Survive, result.Name())
			}
		}
	})
}

func TestARandomFindingIsShrunk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, echo)
		s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
			if p.Type() == gen.MessageRouteHint && p.Rule() == "" && gen.MsgRouteHint.Read(p.Meta()).RouteID > 1000 {
				s.crash(false)
			}
			return p
		}
		got := run(t, s.target(), fuzz.Plan{Seed: 1, Random: 60, Only: only(gen.MessageRouteHint)})
		require.NotEmpty(t, got[fuzz.Died])
		for _, found := range got[fuzz.Died] {
			require.Len(t, found.Packets, 1)
			p := rawpacket.Packet(found.Packets[0])
			m := gen.MsgRouteHint.Read(p.Meta())
			assert.Equal(t, gen.RouteHintMetadata{OperationID: 1, RouteID: m.RouteID}, m)
			assert.Equal(t, gen.Header{Type: gen.MessageRouteHint, MetaLen: gen.RouteHintMetadataSize, SessionID: 1, FrameID: 1}, p.Header())
		}
	})
}

func TestNarrowServersAreTested(t *testing.T) {
	for name, narrow := range map[string]func(*testing.T) fuzz.Target{
		"one tensor at a time": func(t *testing.T) fuzz.Target {
			return newSubject(t, echo, nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
				if open := session.Open(); open.ProfileID != gen.ProfileTensor || open.MaxInFlightOperations > 1 {
					return &nnrp.RefusedError{Code: gen.SessionErrorLimitReached}
				}
				return nil
			})).target()
		},
		"one connection at a time": func(t *testing.T) fuzz.Target {
			s, turn := newSubject(t, echo), make(chan struct{}, 1)
			target := s.target()
			target.Dial = func(context.Context) (net.Conn, error) {
				link := nnrptest.NewLink()
				go func() {
					turn <- struct{}{}
					_ = s.server.ServeConn(link.Server)
					<-turn
				}()
				return link.Client, nil
			}
			return target
		},
		"no answer to a close": func(t *testing.T) fuzz.Target {
			s := newSubject(t, echo)
			s.filter = func(p rawpacket.Packet, _ net.Conn) []byte {
				if p.Type() == gen.MessageSessionClose {
					return nil
				}
				return p
			}
			return s.target()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := run(t, narrow(t), fuzz.Plan{Only: only(gen.MessageSessionClose, gen.MessageCreditUpdate)})
				if name == "no answer to a close" {
					assert.Equal(t, []string{"SESSION_CLOSE.valid hung"}, got.findings())
				} else {
					assert.Empty(t, got.findings())
				}
				assert.True(t, slices.ContainsFunc(got[fuzz.Pass], func(r fuzz.Result) bool { return r.Name() == "CREDIT_UPDATE.flags_known" }))
				time.Sleep(time.Minute) // for the last connections
			})
		})
	}
}

func TestCredentialsAreSentAndNeverReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "hunter2"
		s := newSubject(t, echo, nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
			if given := string(session.Credentials()); given != secret {
				return &nnrp.RefusedError{Code: gen.SessionErrorAuthFailed, Diagnostic: "not " + given}
			}
			return nil
		}))
		target := s.target()
		target.Credentials = []byte("wrong-key")
		err := fuzz.Run(t.Context(), target, fuzz.Plan{}, results{}.add)
		require.ErrorIs(t, err, fuzz.ErrNoConversation)
		assert.ErrorContains(t, err, `auth_failed: "not [credentials]"`)

		target.Credentials = []byte(secret)
		got := run(t, target, fuzz.Plan{Only: only(gen.MessageSessionOpen)})
		assert.Empty(t, slices.Concat(got.findings(), slices.Repeat([]string{"unknown"}, len(got[fuzz.Unknown]))))
		assert.NotContains(t, fmt.Sprintf("%s", got[fuzz.Pass][0].Packets), secret)
	})
}
