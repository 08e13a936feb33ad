package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// inputSource tells whether standard input may hold something for this command.
type inputSource int

const (
	noInput    inputSource = iota // a terminal, the null device, or a file with nothing left
	givenInput                    // a file, or a pipe, which may also be one that nobody writes to
	loopInput                     // a file that another command has begun to read, as a shell's "while read" does
)

func sourceOf(stdin *os.File) inputSource {
	info, err := stdin.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return noInput
	}
	if !info.Mode().IsRegular() {
		return givenInput
	}
	offset, _ := stdin.Seek(0, io.SeekCurrent)
	switch {
	case offset >= info.Size():
		return noInput
	case offset > 0:
		return loopInput
	}
	return givenInput
}

// noteUnreadInput speaks up where a command has another input than what may be piped to it.
// To look would take bytes from whoever else reads them, or wait for ever.
func (a *app) noteUnreadInput(other string) {
	namesStdin := other == "/dev/stdin" || other == "/dev/fd/0"
	if a.stdinSource != noInput && !namesStdin {
		a.notef("using %s, and not standard input", other)
	}
}

// open returns the named file or, for "" and "-", standard input. A blocked read ends with ctx.
func (a *app) open(ctx context.Context, path string) (io.Reader, error) {
	source := io.NopCloser(a.stdin)
	if path != "" && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		source = file
		a.noteUnreadInput(path)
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

// textOfFile is asText for what has been read already.
func textOfFile(content []byte) []byte {
	text, _ := io.ReadAll(asText(bytes.NewReader(content))) // what it cannot decode, it replaces
	return text
}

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
