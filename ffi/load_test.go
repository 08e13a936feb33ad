package ffi

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func names(providers []nnrp.Provider) (all []string) {
	for _, p := range providers {
		all = append(all, p.Name())
	}
	return all
}

var everyCarrier = []string{"rust/tcp", "rust/quic", "rust/ipc", "rust/websocket"}

func TestTheAuthorsPrebuiltLibraries(t *testing.T) {
	folder := filepath.Join(rustpeer.Root(), "native", "target", "wheel", "nnrp", "native_artifacts")
	require.DirExists(t, folder, "run `make prebuilt` first")
	providers, err := Load(folder)
	require.NoError(t, err)
	require.ElementsMatch(t, everyCarrier, names(providers))
	for _, carrier := range rustpeer.Carriers {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			tour(t, carrier, nnrp.WithProviders(providers...))
		})
	}

	alone, _ := filepath.Glob(filepath.Join(folder, "*", "ipc"))
	ipc, err := Load(alone[0])
	require.NoError(t, err)
	assert.Equal(t, []string{"rust/ipc"}, names(ipc))
	_, err = nnrp.Dial(bounded(t), closedPort(t), nnrp.WithProviders(ipc...))
	assert.ErrorContains(t, err, "local unavailable", "the Go runtime does not step in")
}

func TestAPathIsNeverSearchedFor(t *testing.T) {
	folder, file := filepath.Split(rustpeer.Library(t))
	t.Chdir(folder)
	for _, path := range []string{file, "."} {
		providers, err := Load(path)
		require.NoError(t, err)
		assert.Equal(t, everyCarrier, names(providers))
	}
	_, err := Load("libc.so.6")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAMissingLibrarySaysWhereToGetOne(t *testing.T) {
	folder := t.TempDir()
	for _, path := range []string{"", folder, filepath.Join(folder, "absent.so")} {
		_, err := Load(path)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorContains(t, err, "make native")
	}
	text := filepath.Join(folder, "text.so")
	require.NoError(t, os.WriteFile(text, []byte("no library"), 0o600))
	_, err := Load(text)
	assert.ErrorContains(t, err, "text.so")
	assert.ErrorContains(t, err, "make native")
}

// stubSource is a library that describes itself as told, and has no working function.
const stubSource = `#include <stdint.h>
struct capabilities { uint16_t abi[4]; uint8_t protocol[2]; uint16_t sdk[6]; uint32_t slots; uint64_t features; };
struct capabilities nnrp_runtime_capabilities(void) {
	struct capabilities c = {{4, 4}, {1, 0}, {0}, 2, ~0ull};
	%s;
	return c;
}
`

func stub(t *testing.T, change string, symbols []string) string {
	source := fmt.Sprintf(stubSource, change)
	for _, symbol := range symbols {
		source += "void " + symbol + "(void) {}\n"
	}
	path := filepath.Join(t.TempDir(), "stub.so")
	cc := exec.Command("cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-")
	cc.Stdin = strings.NewReader(source)
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

func TestAMismatchedLibrarySaysHowItDiffers(t *testing.T) {
	t.Parallel()
	calls, err := os.ReadFile(filepath.Join(rustpeer.Root(), "ffi", "internal", "abi", "calls.gen.go"))
	require.NoError(t, err)
	var symbols []string
	for _, found := range regexp.MustCompile(`find\("(\w+)", true\)`).FindAllSubmatch(calls, -1) {
		if symbol := string(found[1]); !strings.Contains(stubSource, symbol) {
			symbols = append(symbols, symbol)
		}
	}
	for change, want := range map[string]string{
		"c.abi[0] = 5":      "it has ABI 5.4.0, not 4.4 or a later 4.x",
		"c.abi[1] = 3":      "it has ABI 4.3.0",
		"c.protocol[1] = 1": "it speaks NNRP/1 with wire format 1",
		"c.features ^= 2":   "it lacks the features 0x2",
		"c.slots = 0":       "it was built with no carrier",
	} {
		_, err := Load(stub(t, change, symbols))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "release 1.0.0-preview.4.26")
	}
	_, err = Load(stub(t, "", symbols[1:]))
	assert.ErrorContains(t, err, "lacks 1 of the functions of ABI 4.4, such as "+symbols[0])

	later, err := Load(stub(t, "c.abi[1] = 5", symbols))
	require.NoError(t, err)
	assert.Equal(t, []string{"rust/tcp"}, names(later))
}
