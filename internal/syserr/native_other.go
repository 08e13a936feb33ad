//go:build !windows

package syserr

import "syscall"

// native is empty: these systems report the POSIX errors themselves.
var native map[syscall.Errno][]syscall.Errno
