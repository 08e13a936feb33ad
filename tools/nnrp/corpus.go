package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

const (
	corpusIndex = "cases.jsonl"
	// maxCorpusCount gives about 250,000 files.
	maxCorpusCount = 1000
)

func (a *app) corpusCommand() *cobra.Command {
	var dir string
	var seed int64
	var count int
	cmd := &cobra.Command{
		Use:   "corpus --out DIR",
		Short: "Write valid and rule-breaking packets and structs, with their verdicts",
		Long: `Write valid and rule-breaking packets and structs, for testing a parser in any language.

DIR/` + corpusIndex + ` has a line for each case, with its verdict. Each case is also a file of raw bytes,
for libFuzzer or cargo-fuzz: whole packets are in DIR/packets, and structs in DIR/structs/NAME.`,
		Example: `  nnrp corpus --out corpus
  cargo fuzz run parse_packet corpus/packets`,
		Args: arguments(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if count < 0 || count > maxCorpusCount || dir == "" {
				return usagef("--out needs a folder, and --count a number from 0 to %d", maxCorpusCount)
			}
			return a.writeCorpus(ctx, dir, seed, count)
		}),
	}
	cmd.Flags().StringVar(&dir, "out", "", "the `folder` to write to")
	cmd.Flags().Int64Var(&seed, "seed", 1, "picks the random cases")
	cmd.Flags().IntVar(&count, "count", 5, "random valid cases for each message and struct, and as many broken ones")
	_ = cmd.MarkFlagRequired("out")
	return cmd
}

// writeCorpus names each file after its content, so that it replaces no other case and none that a fuzzer has added.
func (a *app) writeCorpus(ctx context.Context, dir string, seed int64, count int) error {
	var index bytes.Buffer
	written, valid := map[string]bool{}, 0
	for s := range fuzz.Corpus(seed, count) {
		folder := "packets"
		if s.Kind == fuzz.KindStruct {
			folder = path.Join("structs", s.Name)
		}
		digest := sha256.Sum256(s.Data)
		file := path.Join(folder, fmt.Sprintf("%s.%s.%x", s.Name, cmp.Or(s.Rule, "valid"), digest[:6]))
		if written[file] {
			continue
		}
		written[file] = true
		if s.Valid {
			valid++
		}
		if err := cmp.Or(ctx.Err(), os.MkdirAll(filepath.Join(dir, folder), 0o777), os.WriteFile(filepath.Join(dir, file), s.Data, 0o666)); err != nil {
			return usageError{err}
		}
		_ = writeJSON(&index, struct { // to memory
			File string `json:"file"`
			fuzz.Sample
		}{file, s})
	}
	if err := os.WriteFile(filepath.Join(dir, corpusIndex), index.Bytes(), 0o666); err != nil {
		return usageError{err}
	}
	if a.json {
		return writeJSON(a.stdout, map[string]int{"valid": valid, "invalid": len(written) - valid})
	}
	_, err := fmt.Fprintf(escaper{a.stdout}, "%d valid and %d invalid cases, listed in %s\n", valid, len(written)-valid, filepath.Join(dir, corpusIndex))
	return err
}
