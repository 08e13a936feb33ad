package differential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const upstreamManifest = `[package]
name = "nnrp-oracle"
version = "0.0.0"
edition = "2021"

[dependencies]
nnrp-core = "=%s"
`

var (
	versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+[0-9A-Za-z.+-]*$`)
	// The entries of layouts.rs and rules.rs.
	layoutEntry = regexp.MustCompile(`\w+ \{[^}]*\}`)
	fieldEntry  = regexp.MustCompile(`[\w.]+`)
	ruleEntry   = regexp.MustCompile(`(?m)^ +\(&\[(.*?)\].*`)
)

// BuildUpstream builds the oracle from its source folder against another release of nnrp-core, in the empty
// folder dir. It leaves out what that release cannot compile. Compare notices the structs and fields that are
// missing; the message checks that are, it returns as gone.
func BuildUpstream(source, version, dir string) (program string, gone []string, err error) {
	if !versionPattern.MatchString(version) {
		return "", nil, fmt.Errorf("%q is not a whole version, such as 1.0.0-preview.4.15", version)
	}
	if err := os.CopyFS(filepath.Join(dir, "src"), os.DirFS(source)); err != nil {
		return "", nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "Cargo.toml"), fmt.Appendf(nil, upstreamManifest, version), 0o644); err != nil {
		return "", nil, err
	}
	for {
		failures, err := compile(dir)
		if err == nil {
			return filepath.Join(dir, "target", "debug", "nnrp-oracle"), gone, nil
		}
		// Each pass removes something or gives up, so the loop ends.
		removed := false
		for _, f := range failures {
			ok, check, err := f.remove(dir)
			if err != nil {
				return "", nil, err
			}
			if removed = removed || ok; check != "" {
				gone = append(gone, check)
			}
		}
		if !removed {
			return "", nil, fmt.Errorf("build the oracle against nnrp-core %s: %w", version, err)
		}
	}
}

// failure is an error message of the Rust compiler.
type failure struct {
	Level, Message, Rendered string
	Spans                    []span
}

type span struct {
	File    string `json:"file_name"`
	Start   int    `json:"byte_start"`
	Primary bool   `json:"is_primary"`
}

func compile(dir string) (failures []failure, err error) {
	var log bytes.Buffer
	cmd := exec.Command("cargo", "build", "--quiet", "--message-format=json", "--target-dir=target")
	cmd.Dir, cmd.Stderr = dir, &log
	out, err := cmd.Output()
	if err == nil {
		return nil, nil
	}
	for line := range bytes.Lines(out) {
		var record struct{ Message failure }
		if json.Unmarshal(line, &record) == nil && record.Message.Level == "error" {
			failures = append(failures, record.Message)
			log.WriteString(record.Message.Rendered)
		}
	}
	return failures, fmt.Errorf("%w\n%s", err, &log)
}

// remove blanks the table entry that the failure points at, which keeps the other failures' offsets true.
// If that is a message check, it also returns a line about it.
func (f failure) remove(dir string) (removed bool, check string, err error) {
	i := slices.IndexFunc(f.Spans, func(s span) bool { return s.Primary && !filepath.IsAbs(s.File) })
	if i < 0 {
		return false, "", nil
	}
	path, at := filepath.Join(dir, f.Spans[i].File), f.Spans[i].Start
	text, err := os.ReadFile(path)
	if err != nil {
		return false, "", err
	}
	var entry []byte
	switch filepath.Base(path) {
	case "layouts.rs":
		if entry = matchAround(fieldEntry, text, at); len(entry) > 0 && entry[0] <= 'Z' {
			entry = matchAround(layoutEntry, text, at)
		}
	case "rules.rs":
		if entry = matchAround(ruleEntry, text, at); entry != nil {
			check = fmt.Sprintf("%s: a check is gone: %s", ruleEntry.FindSubmatch(entry)[1], f.Message)
		}
	}
	copy(entry, strings.Repeat(" ", len(entry)))
	return entry != nil, check, os.WriteFile(path, text, 0o644)
}

// matchAround returns the match that covers the offset, as a part of text, or nil.
func matchAround(pattern *regexp.Regexp, text []byte, at int) []byte {
	for _, match := range pattern.FindAllIndex(text, -1) {
		if match[0] <= at && at < match[1] {
			return text[match[0]:match[1]]
		}
	}
	return nil
}
