package nnrp

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
)

func init() {
	inspect.AtRest = func(subject any) error {
		counts := map[string]int{}
		subject.(interface{ count(map[string]int) }).count(counts)
		var faults []error
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if counts[name] != 0 {
				faults = append(faults, fmt.Errorf("%s: %d", name, counts[name]))
			}
		}
		return errors.Join(faults...)
	}
}

func (s *Server) count(counts map[string]int) {
	counts["operation budget"] = s.load.Held()
	counts["body budget"] = s.bodies.Held()
	counts["backlog"] = int(s.backlog.Load())
	counts["events"] = int(s.events.Load())
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns.all))
	s.mu.Unlock()
	if s.cache != nil && len(conns) == 0 { // objects stay for as long as their sessions
		counts["cache"] = s.cache.Held()
	}
	for _, c := range conns {
		counts["handlers"] += int(c.running.Load())
		counts["write queues"] += c.writer.Held()
		for _, session := range c.allSessions() {
			counts["operations in flight"] += int(session.inFlight.Load())
		}
	}
}

func (c *Client) count(counts map[string]int) {
	counts["awaited"] = int(c.awaited.Load())
	counts["operations in flight"] = int(c.inFlight.Load())
	if link, ok := c.link.(interface{ Held() int }); ok {
		counts["write queue and credit"] = link.Held()
	}
}

func (s *Session) count(counts map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts["slots"] = int(s.slots.taken.Load())
	counts["waiting for slots"] = int(s.slots.waiting.Load())
	counts["operations"] = len(s.byID) + len(s.byFrame)
}
