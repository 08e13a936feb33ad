//go:build !cgo

package ffi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutCgoLoadSaysWhatToDo(t *testing.T) {
	_, err := Load("libnnrp_native.so")
	assert.ErrorContains(t, err, "CGO_ENABLED=1")
}
