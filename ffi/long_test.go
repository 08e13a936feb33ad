//go:build long

package ffi

import (
	"testing"
	"time"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestAnIdleQUICLinkOutlivesRustsTimeout(t *testing.T) {
	r := newRig(t, rustpeer.QUIC)
	time.Sleep(45 * time.Second)
	requireEcho(t, r.Session)
}
