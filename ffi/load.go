// Package ffi runs the client on the NNRP authors' Rust runtime, in place of the Go one.
//
// A provider dials a link, which is one connection. Each of its sessions is a channel, with a goroutine
// (the pump) that sends its packets and polls for its events. Package nnrp keeps all other state of a session.
//
// [Load] opens the library at run time, so a build needs cgo but no Rust. docs/runtimes.md says
// where to get the library and how the two runtimes differ.
package ffi

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const neededFeatures = abi.FeatureClientAPI | abi.FeatureBatchPolling | abi.FeatureBufferHandles | abi.FeatureExecutableResume |
	abi.FeaturePreview4ControlEvents | abi.FeaturePreview4ObjectCacheEvents | abi.FeaturePreview4RuntimeFrameSend |
	abi.FeatureTransportFramedIO

var carriers = []struct {
	slot      abi.Slot
	transport gen.TransportID
}{
	{abi.SlotTCP, gen.TransportTCP},
	{abi.SlotQUIC, gen.TransportQUIC},
	{abi.SlotIPC, gen.TransportIPC},
	{abi.SlotWebSocket, gen.TransportWebSocket},
}

// Load returns one provider for each carrier that the Rust runtime at path has, for
// [nnrp.WithProviders]. The path is a shared library, or a folder of the authors' per-carrier ones,
// such as native_artifacts in their Python package.
//
// Loading runs the library's code, so the path must be one that you trust. A library stays loaded
// until the process ends, and loading it again is harmless.
func Load(path string) ([]nnrp.Provider, error) {
	if err := abi.Unavailable(); err != nil {
		return nil, fmt.Errorf("ffi: %w", err)
	}
	files, err := findLibraries(path)
	if err != nil {
		return nil, unusable(path, err)
	}
	var providers []nnrp.Provider
	for _, file := range files {
		lib, slots, err := open(file)
		if err != nil {
			return nil, unusable(file, err)
		}
		for _, c := range carriers {
			served := slices.ContainsFunc(providers, func(p nnrp.Provider) bool { return p.Transport() == c.transport })
			if slots&c.slot != 0 && !served {
				providers = append(providers, provider{lib, c.transport})
			}
		}
	}
	if len(providers) == 0 {
		return nil, unusable(path, errors.New("it was built with no carrier"))
	}
	return providers, nil
}

func unusable(path string, cause error) error {
	return fmt.Errorf("ffi: cannot load %q: %w; give the library of NNRP release %s, which `make native` builds "+
		"and the wheel nnrp-py holds in nnrp/native_artifacts (see docs/runtimes.md)", path, cause, gen.Release)
}

// findLibraries returns absolute paths, which keep the system from searching elsewhere.
func findLibraries(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	path, err = filepath.Abs(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	name := "libnnrp_*.so"
	if runtime.GOOS == "darwin" {
		name = "libnnrp_*.dylib"
	}
	// The authors' layout is native_artifacts/PLATFORM/CARRIER, and any of the three will do.
	for _, folders := range []string{"", "*/", "*/*/"} {
		files, _ := fs.Glob(os.DirFS(path), folders+name) // fails only for a bad pattern
		for i, file := range files {
			files[i] = filepath.Join(path, file)
		}
		if len(files) > 0 {
			return files, nil
		}
	}
	return nil, fmt.Errorf("the folder holds no %s: %w", name, fs.ErrNotExist)
}

func open(file string) (abi.Library, abi.Slot, error) {
	lib, err := abi.Open(file)
	if err != nil {
		return nil, 0, err
	}
	has := lib.RuntimeCapabilities()
	switch speaks := has.ProtocolVersion; {
	case has.ABIMajor != abi.Major || has.ABIMinor < abi.Minor:
		err = fmt.Errorf("it has ABI %d.%d.%d, not %d.%d or a later %[4]d.x", has.ABIMajor, has.ABIMinor, has.ABIPatch, abi.Major, abi.Minor)
	case speaks.Major != gen.VersionMajor || speaks.WireFormat != gen.WireFormat:
		err = fmt.Errorf("it speaks NNRP/%d with wire format %d, not NNRP/%d with %d", speaks.Major, speaks.WireFormat, gen.VersionMajor, gen.WireFormat)
	case neededFeatures&^has.FeatureFlags != 0:
		err = fmt.Errorf("it lacks the features %#x", uint64(neededFeatures&^has.FeatureFlags))
	}
	return lib, has.TransportSlots, err
}
