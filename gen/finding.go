package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Pos is a place in a schema file. Lines and columns count from 1.
type Pos struct {
	File   string
	Line   int
	Column int
}

// String returns the place as file:line:column.
func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Finding is one mistake in a schema.
type Finding struct {
	Pos     Pos
	Message string
	Line    string // the source line at Pos
}

// String returns the place and the message, then the source line with a caret under the place.
func (f Finding) String() string {
	head := printable(fmt.Sprintf("%s: %s", f.Pos, f.Message))
	line := []rune(printable(f.Line))
	if len(line) == 0 {
		return head
	}
	const reach = 100
	column := min(max(f.Pos.Column-1, 0), len(line))
	start, end := max(column-reach, 0), min(column+reach, len(line))
	return fmt.Sprintf("%s\n    %s\n    %*s", head, string(line[start:end]), column-start+1, "^")
}

// Findings is the error that [Load] returns for a schema with mistakes. It lists them in order of place.
type Findings []Finding

func (f Findings) Error() string { return strings.Join(mapped(f, Finding.String), "\n") }

func (f Findings) sorted() Findings {
	slices.SortFunc(f, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column,
			cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(f) // an anchor is read once for each use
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
