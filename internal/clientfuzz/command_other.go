//go:build !unix

package clientfuzz

import "os/exec"

// startFamily starts cmd. Without process groups, only cmd itself is killed, by its context.
func startFamily(cmd *exec.Cmd) (kill func(), err error) { return func() {}, cmd.Start() }
