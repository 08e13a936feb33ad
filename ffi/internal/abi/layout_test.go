package abi_test

import (
	"fmt"
	"maps"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// describe notes the layout of t and of the structs within it, as nnrp-layout prints them.
func describe(t reflect.Type, lines map[string]bool) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	lines[fmt.Sprintln(t.Name(), t.Size())] = true
	for field := range t.Fields() {
		if field.IsExported() {
			lines[fmt.Sprintln(t.Name()+"."+field.Name, field.Offset, field.Type.Size())] = true
			describe(field.Type, lines)
		}
	}
}

func TestEveryStructThatACallTakesIsLaidOutAsInTheCrate(t *testing.T) {
	inGo := map[string]bool{}
	for method := range reflect.TypeFor[abi.Library]().Methods() {
		for param := range method.Type.Ins() {
			describe(param, inGo)
		}
		describe(method.Type.Out(0), inGo)
	}
	inRust, err := exec.Command(rustpeer.Built(t, "nnrp-layout")).Output()
	require.NoError(t, err)
	require.Contains(t, inGo, fmt.Sprintln("Event", unsafe.Sizeof(abi.Event{})))
	assert.Equal(t, slices.Sorted(strings.Lines(string(inRust))), slices.Sorted(maps.Keys(inGo)))
}
