// Package syserr recognises a socket's errors on every system.
//
// On Windows, syscall.ECONNRESET and its kin are numbers that Go made up. The system reports Winsock's
// numbers, which errors.Is does not match with them. So compare a socket's error only through [Is].
package syserr

import (
	"errors"
	"slices"
	"syscall"
)

// Is tells whether err is the POSIX error given, or this system's own number for it.
func Is(err error, posix syscall.Errno) bool {
	matches := func(errno syscall.Errno) bool { return errors.Is(err, errno) }
	return matches(posix) || slices.ContainsFunc(native[posix], matches)
}
