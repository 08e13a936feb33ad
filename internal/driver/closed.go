package driver

import "net"

// Closed returns a sentinel error that also matches net.ErrClosed.
func Closed(text string) error { return &closedError{text} }

type closedError struct{ text string }

func (e *closedError) Error() string { return e.text }
func (e *closedError) Unwrap() error { return net.ErrClosed }
