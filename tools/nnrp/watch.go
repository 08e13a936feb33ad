package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// watchInterval is how often a server reads its files. Reading by name follows a rename and a
	// swapped link alike, and works on every file system, which notices of change do not.
	watchInterval = time.Second
	// maxWatchedBytes is twenty times a bundle of all public authorities.
	maxWatchedBytes = 4 << 20
)

// watched is a setting that is made from files, such as a certificate and its key, and follows them.
// It always holds the last value that was good. Any goroutine may call current, and one the rest.
type watched[T any] struct {
	files []watchedFile
	parse func(contents [][]byte) (T, error)
	value atomic.Pointer[T]

	seen   fingerprint // of the latest reading
	judged fingerprint // of the latest reading that was taken or refused
}

// fingerprint stands for the files' contents, or for the failure to read them.
type fingerprint [sha256.Size]byte

// loadOnce makes the first value. parse gets one content for each path, which is nil for an empty path.
func (w *watched[T]) loadOnce(parse func(contents [][]byte) (T, error), paths ...string) error {
	if w.value.Load() != nil {
		return nil
	}
	w.parse = parse
	w.files = make([]watchedFile, len(paths))
	for i, path := range paths {
		w.files[i].path = path
	}
	contents, err := w.read()
	w.judged = w.seen
	if err == nil {
		err = w.take(contents)
	}
	if err != nil {
		return usageError{err}
	}
	return nil
}

func (w *watched[T]) current() T { return *w.value.Load() }

// refresh takes what the files hold now, or says why it cannot. Unless it is forced, it waits for
// two readings in a row to agree, since half a token is a token too, and judges each change once.
func (w *watched[T]) refresh(log *slog.Logger, forced bool) {
	names := w.changeable()
	if names == "" {
		return
	}
	before := w.seen
	contents, err := w.read()
	settledChange := w.seen == before && w.seen != w.judged
	if !forced && !settledChange {
		return
	}
	w.judged = w.seen
	if err == nil {
		err = w.take(contents)
	}
	if err != nil {
		log.Warn("cannot reload; what was last loaded stays in use", "files", names, "error", err)
		return
	}
	log.Info("reloaded", "files", names)
}

// changeable names the files that can be read again.
func (w *watched[T]) changeable() string {
	var names []string
	for _, file := range w.files {
		if file.path != "" && !file.spent {
			names = append(names, file.path)
		}
	}
	return strings.Join(names, ", ")
}

func (w *watched[T]) read() (contents [][]byte, err error) {
	for i := range w.files {
		if err = w.files[i].read(); err != nil {
			break
		}
		contents = append(contents, w.files[i].content)
	}
	w.seen = sha256.Sum256(fmt.Appendf(nil, "%x %v", contents, err))
	return contents, err
}

func (w *watched[T]) take(contents [][]byte) error {
	value, err := w.parse(contents)
	if err == nil {
		w.value.Store(&value)
	}
	return err
}

type watchedFile struct {
	path    string
	content []byte
	// spent marks a pipe, as in --token-file <(command), which gives its content only once.
	spent bool
}

func (f *watchedFile) read() error {
	if f.path == "" || f.spent {
		return nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxWatchedBytes+1))
	if err != nil {
		return err
	}
	if len(content) > maxWatchedBytes {
		return fmt.Errorf("%s is too long: the most is %d MiB", f.path, maxWatchedBytes>>20)
	}
	firstReading := f.content == nil
	f.content, f.spent = content, firstReading && !info.Mode().IsRegular()
	return nil
}

// setting is a watched value of any type.
type setting interface {
	refresh(log *slog.Logger, forced bool)
}

// settings are all those of a command.
type settings []setting

func (all settings) refresh(log *slog.Logger, forced bool) {
	for _, one := range all {
		one.refresh(log, forced)
	}
}

// watch keeps them up to date until ctx ends. A signal on now has them read at once.
func (all settings) watch(ctx context.Context, log *slog.Logger, now <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-now:
			all.refresh(log, true)
		case <-time.After(watchInterval):
			all.refresh(log, false)
		}
	}
}
