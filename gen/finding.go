package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// position is a place in a schema file. Lines and columns count from 1.
type position struct {
	file         string
	line, column int
}

func (p position) String() string { return fmt.Sprintf("%s:%d:%d", p.file, p.line, p.column) }

// finding is one mistake in a schema.
type finding struct {
	pos     position
	message string
	source  string // the line at pos
}

func (f finding) String() string {
	head := printable(fmt.Sprintf("%s: %s", f.pos, f.message))
	line := []rune(printable(f.source))
	if len(line) == 0 {
		return head
	}
	const reach = 100
	column := min(max(f.pos.column-1, 0), len(line))
	start, end := max(column-reach, 0), min(column+reach, len(line))
	return fmt.Sprintf("%s\n    %s\n    %*s", head, string(line[start:end]), column-start+1, "^")
}

// Findings is the error for a schema with mistakes, which it lists in order of place.
// Each is "file:line:column: message", then the source line with a caret under the place.
type Findings []string

// Error returns the findings, one below the other.
func (f Findings) Error() string { return strings.Join(f, "\n") }

// err returns the [Findings] so far, or nil.
func (l *loader) err() error {
	if len(l.findings) == 0 {
		return nil
	}
	slices.SortFunc(l.findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.pos.file, b.pos.file), a.pos.line-b.pos.line, a.pos.column-b.pos.column,
			cmp.Compare(a.message, b.message))
	})
	return Findings(mapped(slices.Compact(l.findings), finding.String)) // an anchor is read once for each use
}

// printable keeps a schema's text from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, s)
}

// suggest returns a phrase that proposes the candidate nearest to name, or "" when none is near.
func suggest(name string, candidates []string) string {
	best, least := "", min(len(name)/3+2, 4)
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if max(len(candidate)-len(name), len(name)-len(candidate)) >= least {
			continue
		}
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
