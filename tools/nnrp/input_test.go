package main

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChatSendsItsWordsAndItsInput(t *testing.T) {
	chat := []string{"chat", servingModel(t), "--model", "m"}
	assert.Equal(t, outcome{stdout: "m:u(Sum up.\n\nminutes)\n"}, piped(t, "\ufeffminutes", append(chat, "Sum", "up.")...))
	assert.Equal(t, outcome{stdout: "m:u(hi)\n"}, piped(t, "\r\n", append(chat, "hi")...))
	assert.Equal(t, outcome{stdout: "m:u(minutes)\n"}, piped(t, "minutes", append(chat, "-")...))
}

func TestChatWaitsForASilentPipeOnlyIfItIsToldTo(t *testing.T) {
	for _, c := range []struct {
		words          string
		source         inputSource
		begins         time.Duration
		question, note string
	}{
		{"hi", givenInput, inputWait / 2, "hi\n\nslow input", ""},
		{"hi", givenInput, time.Hour, "hi", "gave nothing in 1s"},
		{"hi -", givenInput, time.Hour, "hi\n\nslow input", ""},
		{"", givenInput, time.Hour, "slow input", ""},
		{"hi", loopInput, 0, "hi", "not standard input"},
		{"hi", noInput, 0, "hi", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			stdin, pipe := io.Pipe()
			defer stdin.Close()
			time.AfterFunc(c.begins, func() { _, _ = io.WriteString(pipe, "slow ") })
			time.AfterFunc(c.begins+time.Minute, func() {
				_, _ = io.WriteString(pipe, "input")
				pipe.Close()
			})
			var stderr strings.Builder
			question, err := (&chat{app: &app{stdin: stdin, stdinSource: c.source, stderr: &stderr}}).question(t.Context(), strings.Fields(c.words))
			require.NoError(t, err)
			assert.Equal(t, c.question, question)
			assert.Contains(t, stderr.String(), c.note)
			assert.Equal(t, c.note == "", stderr.Len() == 0)
		})
	}
}

func TestInputThatIsNotReadIsMentioned(t *testing.T) {
	address := serving(t, "--listen", anyPort)
	for _, args := range [][]string{
		{"call", address, "hi"}, {"call", address, "--file", fileOf(t, []byte("hi"))},
		{"decode", "--hex", fileOf(t, []byte(partialHex))}, {"encode", "--invalid", fileOf(t, []byte(`{"type": "CANCEL"}`))},
	} {
		alone, both := piped(t, "", args...), piped(t, "more", args...)
		assert.Equal(t, outcome{stdout: both.stdout}, alone)
		both.failsWith(t, 0, "not standard input")
	}
	assert.Equal(t, outcome{stdout: "more"}, piped(t, "more", "call", address, "--file", "-"))
}

func TestSourceOfStandardInput(t *testing.T) {
	open := func(path string, offset int64) *os.File {
		file, err := os.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { file.Close() })
		_, _ = file.Seek(offset, io.SeekStart) // a device need not seek
		return file
	}
	lines := fileOf(t, []byte("a\nb\n"))
	pipe, other, err := os.Pipe()
	require.NoError(t, err)
	defer pipe.Close()
	defer other.Close()
	assert.Equal(t, []inputSource{givenInput, givenInput, loopInput, noInput, noInput},
		[]inputSource{sourceOf(pipe), sourceOf(open(lines, 0)), sourceOf(open(lines, 2)), sourceOf(open(lines, 4)), sourceOf(open(os.DevNull, 0))})
}

func TestOneOfTwoSettingsIsNeverDropped(t *testing.T) {
	for line, message := range map[string]string{
		"call 127.0.0.1:1 -f a --file b":                            "--file takes one value",
		"serve --openai http://127.0.0.1:1 --openai=x":              "--openai takes one value",
		"serve --token-file=":                                       "--token-file needs the name of a file",
		"serve --client-ca=":                                        "--client-ca needs the name of a file",
		"serve --openai-key-file x":                                 "needs --openai",
		"serve --openai http://127.0.0.1:1 --openai-ca x":           "https://",
		"serve --grace -1s":                                         "cannot be negative",
		"serve --health-listen 8434":                                "HOST:PORT",
		"call tcp://127.0.0.1:1 hi --route ws://127.0.0.1:1":        "is a route itself",
		"bench tcp://127.0.0.1:1 --policy force_quic":               "rules out tcp://127.0.0.1:1",
		"gateway 127.0.0.1:1 127.0.0.1:2 --route tcp://127.0.0.1:1": "leads to one server",
		"gateway 127.0.0.1:1 --listen https://127.0.0.1:0":          "needs --https-cert",
		"gateway 127.0.0.1:1 --https-cert x":                        "https-key",
	} {
		piped(t, "", strings.Fields(line)...).failsWith(t, exitUsage, message)
	}
	address := serving(t, "--listen", anyPort)
	assert.Equal(t, "--file --file", succeeds(t, "", "call", address, "--raw", "--raw", "--", "--file", "--file"))
}
