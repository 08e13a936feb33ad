package main

import (
	"fmt"
	"slices"
	"strings"
)

// A changed declaration carries its reasons, which are printed above it.

func (n *node) because(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); !slices.Contains(n.why, reason) {
		n.why = append(n.why, reason)
	}
}

// among adds a name to the reason that lists those with the same fate, such as "gone: a, b".
func (n *node) among(fate, name string) {
	if i := n.reasonFor(fate); i < 0 {
		n.because("%s: %s", fate, name)
	} else if !n.lists(fate, name) {
		n.why[i] += ", " + name
	}
}

func (n *node) reasonFor(fate string) int {
	return slices.IndexFunc(n.why, func(reason string) bool { return strings.HasPrefix(reason, fate+": ") })
}

func (n *node) lists(fate, name string) bool {
	i := n.reasonFor(fate)
	return i >= 0 && strings.Contains(n.why[i]+",", " "+name+",")
}
