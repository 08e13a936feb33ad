package gen

import (
	"fmt"
	"slices"
	"strings"
)

// The grid of a byte diagram.
const (
	rowBytes  = 8
	byteWidth = 11 // in characters, with one border
)

// diagram draws the struct's bytes in rows of eight, each field in a box as wide as it is.
func (s *layout) diagram() string {
	ruler := "      "
	for i := range rowBytes {
		ruler += fmt.Sprintf(" +%-*d", byteWidth-2, i)
	}
	out, above := []string{strings.TrimRight(ruler, " ")}, []int(nil)
	for start := 0; start < s.size; start += rowBytes {
		edges, labels := []int{0}, [][]string(nil)
		first := start
		for _, f := range s.slots {
			from, to := max(f.at-first, 0), min(f.end()-first, rowBytes)
			if from >= to {
				continue
			}
			label := f.name
			if f.kind == reservedField {
				label = "(zero)"
			}
			if f.at < first {
				label = "..." + label
			}
			if to-from == rowBytes && f.end()-first >= 2*rowBytes { // whole rows of one field are drawn as one
				rows := (f.end() - first) / rowBytes
				label, start = fmt.Sprintf("%s, %d rows", label, rows), start+(rows-1)*rowBytes
			}
			edges, labels = append(edges, to), append(labels, wrapName(label, (to-from)*byteWidth-1))
		}
		out = append(append(out, border(above, edges)), boxes(first, edges, labels)...)
		above = edges
	}
	return strings.Join(append(out, border(above, nil)), "\n")
}

// border is the line between two rows, with a corner at each edge of either.
func border(above, below []int) string {
	edges := slices.Concat(above, below)
	line := []byte(strings.Repeat("-", slices.Max(edges)*byteWidth+1))
	for _, edge := range edges {
		line[edge*byteWidth] = '+'
	}
	return "      " + string(line)
}

func boxes(offset int, edges []int, labels [][]string) (out []string) {
	margin := fmt.Sprintf("%5d ", offset)
	for i := range slices.Max(mapped(labels, func(l []string) int { return len(l) })) {
		line := margin + "|"
		for box, label := range labels {
			text := ""
			if i < len(label) {
				text = label[i]
			}
			line += fmt.Sprintf("%-*s|", (edges[box+1]-edges[box])*byteWidth-1, text)
		}
		out, margin = append(out, line), "      "
	}
	return out
}

// wrapName breaks a name into lines, after an underscore where it can.
func wrapName(name string, width int) (out []string) {
	for len(name) > width {
		end := strings.LastIndex(name[:width], "_") + 1
		if end == 0 {
			end = width
		}
		out, name = append(out, name[:end]), name[end:]
	}
	return append(out, name)
}
