package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

// waiver allows the breaks that match two patterns, in the syntax of [path.Match].
type waiver struct {
	rule, subject string
	place         string // where it was given
}

type waivers []waiver

// loadWaivers reads those of a file, if one is named, and those of the command line.
func loadWaivers(file string, given []string) (list waivers, err error) {
	if file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("the waivers cannot be read: %w", err)
		}
		for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
			line, _, _ = strings.Cut(line, "#")
			if strings.TrimSpace(line) == "" {
				continue
			}
			w, err := parseWaiver(line, fmt.Sprint(file, ":", i+1))
			if err != nil {
				return nil, err
			}
			list = append(list, w)
		}
	}
	for _, text := range given {
		w, err := parseWaiver(text, "--waive")
		if err != nil {
			return nil, err
		}
		list = append(list, w)
	}
	return list, nil
}

func parseWaiver(text, place string) (waiver, error) {
	words := strings.Fields(text)
	if len(words) < 2 {
		return waiver{}, fmt.Errorf(`%s: a waiver is a rule id and a subject, such as "message-removed Stop", but this is %q`, place, text)
	}
	for _, pattern := range words[:2] {
		if _, err := path.Match(pattern, ""); errors.Is(err, path.ErrBadPattern) {
			return waiver{}, fmt.Errorf("%s: %q is not a valid pattern", place, pattern)
		}
	}
	return waiver{rule: words[0], subject: words[1], place: place}, nil
}

func (w waiver) covers(c gen.Change) bool {
	sameRule, _ := path.Match(w.rule, c.Rule)
	sameSubject, _ := path.Match(w.subject, c.Subject)
	return c.Class != gen.Compatible && sameRule && sameSubject
}

func (list waivers) cover(c gen.Change) bool {
	return slices.ContainsFunc(list, func(w waiver) bool { return w.covers(c) })
}

// unused returns the waivers that cover none of the changes.
func (list waivers) unused(changes []gen.Change) waivers {
	return slices.DeleteFunc(slices.Clone(list), func(w waiver) bool { return slices.ContainsFunc(changes, w.covers) })
}
