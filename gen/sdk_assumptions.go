package gen

import (
	"slices"
	"strings"
)

// assumesDirective starts a line of hand-written code that names a message, and then traits that it must have.
const assumesDirective = "//nnrpgen:assumes "

// actingTraits change what the runtime does with a message, so an assumption that leaves one out rules it out.
var actingTraits = []string{"ends", "terminal", "output", "capabilities", "for_connection"}

// checkAssumptions reports each message that is no longer what a directive in this hand-written file assumes.
func (l *loader) checkAssumptions(file string, source []byte) {
	for i, line := range strings.Split(string(source), "\n") {
		rest, ok := strings.CutPrefix(line, assumesDirective)
		assumed, place := strings.Fields(rest), position{file, i + 1, 1}
		if !ok || len(assumed) == 0 {
			continue
		}
		m := find(l.model.messages, assumed[0])
		if m == nil {
			l.unknown(place, "message", assumed[0], namesOf(l.model.messages))
		}
		if m == nil || m.family == nil || m.scope == nil {
			continue
		}
		traits := strings.Fields(m.traits())
		for _, trait := range assumed[1:] {
			if !slices.Contains(traits, trait) {
				l.errorf(m.pos, "the runtime assumes at %s that %s has %s", place, m.name, trait)
			}
		}
		for _, trait := range traits {
			key, _, _ := strings.Cut(trait, "=")
			if slices.Contains(actingTraits, key) && !slices.Contains(assumed, trait) {
				l.errorf(m.pos, "the runtime assumes at %s that %s does not have %s", place, m.name, trait)
			}
		}
	}
}
