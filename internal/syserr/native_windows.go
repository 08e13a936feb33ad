package syserr

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// native lists what Windows reports in place of each POSIX error that the SDK looks for.
// A call that fails at once has Winsock's number, and one that fails later may have Win32's.
var native = map[syscall.Errno][]syscall.Errno{
	syscall.EADDRINUSE:   {windows.WSAEADDRINUSE},
	syscall.ECONNREFUSED: {windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED, windows.ERROR_PORT_UNREACHABLE},
	syscall.ECONNRESET:   {windows.WSAECONNRESET, windows.WSAECONNABORTED, windows.ERROR_NETNAME_DELETED},
	syscall.EHOSTUNREACH: {windows.WSAEHOSTUNREACH, windows.ERROR_HOST_UNREACHABLE},
	syscall.EMSGSIZE:     {windows.WSAEMSGSIZE},
	syscall.ENETUNREACH:  {windows.WSAENETUNREACH, windows.ERROR_NETWORK_UNREACHABLE},
}
