package capture

import (
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func FuzzHex(f *testing.F) {
	for _, seed := range []string{"4e4e5250", "0x1, 0X2f", `\x00\x1`, "4\r\ne", "4 e", "00x1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, err := io.ReadAll(newHexReader(strings.NewReader(text)))
		pieces, piecesErr := io.ReadAll(iotest.OneByteReader(newHexReader(iotest.OneByteReader(strings.NewReader(text)))))
		require.Equal(t, whole, pieces)
		require.Equal(t, err, piecesErr)
		if plain, plainErr := hex.DecodeString(text); plainErr == nil {
			require.NoError(t, err)
			require.Equal(t, string(plain), string(whole))
		}
		back, err := io.ReadAll(newHexReader(strings.NewReader(fmt.Sprintf("% #x", text))))
		require.NoError(t, err)
		require.Equal(t, text, string(back))
	})
}
