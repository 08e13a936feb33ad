//go:build cgo && unix && !(386 || arm || mips || mipsle)

package abi

/*
#cgo linux LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// dlerror belongs to the thread, which a goroutine may leave between two calls.
static void *open_library(const char *path, char *problem, size_t size) {
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (library == NULL) {
		snprintf(problem, size, "%s", dlerror());
	}
	return library;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

// Unavailable says why this build cannot load a library, and is nil if it can.
func Unavailable() error { return nil }

// Open loads a library for the life of the process. Its symbols stay private to it, since the
// per-carrier libraries all export the same ones.
func Open(path string) (Library, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var problem [1024]C.char
	handle := C.open_library(cPath, &problem[0], C.size_t(len(problem)))
	if handle == nil {
		return nil, errors.New(C.GoString(&problem[0]))
	}
	var missing []string
	bound := bind(func(symbol string, needed bool) unsafe.Pointer {
		cSymbol := C.CString(symbol)
		defer C.free(unsafe.Pointer(cSymbol))
		address := C.dlsym(handle, cSymbol)
		if address == nil && needed {
			missing = append(missing, symbol)
		}
		return address
	})
	if len(missing) > 0 {
		return nil, fmt.Errorf("it lacks %d of the functions of ABI %d.%d, such as %s", len(missing), Major, Minor, missing[0])
	}
	return bound, nil
}
