package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

var findingPlace = regexp.MustCompile(`^(.+?):(\d+):\d+: (.*)`)

// dropWhatNoLongerFits removes each rule, example, tail and copy that the loader refuses after the edit,
// most often for naming a field that is gone. Any other mistake stays for a person to mend.
func (e *editor) dropWhatNoLongerFits() error {
	for dropped := true; dropped; {
		dropped = false
		edited := e.edited()
		_, err := gen.Load(edited, "")
		findings, _ := errors.AsType[gen.Findings](err)
		for _, finding := range findings {
			place := findingPlace.FindStringSubmatch(finding)
			if place == nil || edited[place[1]] == nil {
				continue
			}
			written, err := parse(string(edited[place[1]].Data))
			if err != nil {
				return fmt.Errorf("the edit of %s is not YAML: %w", place[1], err)
			}
			line, _ := strconv.Atoi(place[2])
			dropped = e.drop(e.files[place[1]], written, line, place[3])
			if dropped {
				break
			}
		}
	}
	return nil
}

// drop follows a line of the file as written down to what may be dropped there, and drops that from the file.
func (e *editor) drop(n, written *node, line int, reason string) bool {
	var path []*node
	holdsLine := func(kid *node) bool { return kid.line <= line && line < kid.line+len(kid.lines) }
	for {
		i := slices.IndexFunc(written.kids, holdsLine)
		if i < 0 {
			return false
		}
		path = append(path, n)
		parent := n
		n, written = n.kids[i], written.kids[i]
		var what string
		switch {
		case n.key != "":
			continue
		case slices.Contains([]string{"rules", "examples", "tail"}, parent.key):
			what = "the " + strings.TrimSuffix(parent.key, "s") + " " + cmp.Or(n.str("id"), n.str("name"), n.String())
			parent.kids = slices.Delete(parent.kids, i, i+1)
			if len(parent.kids) == 0 {
				path[len(path)-2].unset(parent.key)
			}
		case n.get("wire") != nil:
			what = "the copy of " + n.str("name")
			n.unset("wire")
		default:
			return false
		}
		owner := path[len(path)-2]
		owner.because("%s is dropped", what)
		e.notef("%s: %s no longer fits, and is dropped: %s", owner.key, what, reason)
		return true
	}
}
