// Package faults holds the tests of the server's behaviour, and of both ends under bad input,
// bad peers and long use.
package faults
