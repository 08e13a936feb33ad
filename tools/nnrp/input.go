package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// open returns the named file or, for "" and "-", standard input. A blocked read ends with ctx.
func (a *app) open(ctx context.Context, path string) (io.Reader, error) {
	source := io.NopCloser(a.stdin)
	if path != "" && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		source = file
	} else if a.stdinIsTerminal {
		a.notef("reading standard input; end it with Ctrl-D")
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer source.Close()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// asText reads what an editor or a shell saved as UTF-8, by its byte order mark if it has one.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// readBody reads all of an input that is to travel in one packet.
func readBody(r io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, gen.MaxPacketSize+1))
	if len(body) > gen.MaxPacketSize {
		return nil, fmt.Errorf("the input is longer than a packet, which holds %d MiB", gen.MaxPacketSize>>20)
	}
	return body, err
}

// firstOf returns the first argument, if there is one.
func firstOf(args []string) string { return append(args, "")[0] }
