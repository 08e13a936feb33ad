//go:build unix

package clientfuzz

import (
	"os/exec"
	"syscall"
)

// startFamily starts cmd in a process group of its own, and returns what kills the group.
func startFamily(cmd *exec.Cmd) (kill func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, cmd.Start()
}
