package shop

import "testing"

func TestFits(t *testing.T) {
	if !Fits(1, 2) || Fits(60, 60) {
		t.Fail()
	}
}

func TestDecode(t *testing.T) {
	var on, off Setting
	on.Decode(1)
	off.Decode(0)
	if !on.On || off.On || on.Mode != 0o600 {
		t.Fail()
	}
}
