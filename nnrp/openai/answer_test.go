package openai_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

func TestStreamIsAssembled(t *testing.T) {
	thought := delta(`{"role":"assistant","content":null,"reasoning_content":"hm"}`)
	client := clientOf(t, streamOf(delta(`{"role":"assistant","content":""}`), thought, text("né"), "",
		`{"choices":[{"index":1,"delta":{"content":"b"}}]}`, text("\n"), finish("stop"), usageChunk, done))
	events, err := collect(t, client.ChatStream(t.Context(), hello))
	require.NoError(t, err)
	require.Len(t, events, 8)
	assert.JSONEq(t, thought, string(events[1].Chunk))
	assert.Equal(t, []string{"", "né", "b", "\n"}, []string{events[1].Delta, events[2].Delta, events[3].Delta, events[4].Delta})
	assert.Equal(t, 1, events[3].Index)
	assert.JSONEq(t, finish("stop"), string(events[5].Chunk))
	assert.Equal(t, openai.Usage{PromptTokens: 3, CompletionTokens: 2, TotalTokens: 5}, events[6].Usage)
	assert.JSONEq(t, `{"id":"c1","model":"m","created":7,"object":"chat.completion","choices":[
		{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"né\n","reasoning_content":"hm"}},
		{"index":1,"finish_reason":null,"message":{"role":"assistant","content":"b"}}],
		"usage":{"prompt_tokens":3,"completion_tokens":2,"total_tokens":5}}`, string(events[7].Body))
}

func TestToolCallsStartAndEndOnce(t *testing.T) {
	for name, c := range map[string]struct{ chunks, want []string }{
		"interleaved": {
			[]string{tool(0, "a", "f", "["), tool(1, "b", "g", "{}"), tool(0, "", "", "]"), finish("tool_calls"), done},
			[]string{"started 0 a f", "delta 0 a [", "started 1 b g", "delta 1 b {}", "delta 0 a ]", "completed 0 a f []", "completed 1 b g {}", "response.completed"},
		},
		"one index for all": {
			[]string{tool(0, "a", "f", ""), tool(0, "b", "g", ""), done},
			[]string{"started 0 a f", "started 1 b g", "completed 0 a f", "completed 1 b g", "response.completed"},
		},
		"late name, no id": {
			[]string{tool(0, "", "", "{"), tool(0, "", "f", "}"), finish("stop")},
			[]string{"started 0 call-0 f", "delta 0 call-0 {}", "completed 0 call-0 f {}", "response.completed"},
		},
		"name in pieces": {
			[]string{tool(0, "a", "get_", ""), tool(0, "", "time", ""), tool(0, "", "", "{}"), done},
			[]string{"started 0 a get_time", "delta 0 a {}", "completed 0 a get_time {}", "response.completed"},
		},
		"all repeated, and finished early": {
			[]string{tool(0, "a", "f", "{"), finish("tool_calls"), tool(0, "a", "f", "}"), done},
			[]string{"started 0 a f", "delta 0 a {", "delta 0 a }", "completed 0 a f {}", "response.completed"},
		},
		"one index, one name and no ids": {
			[]string{tool(0, "", "f", "{}"), tool(0, "", "f", "{}"), done},
			[]string{"started 0 call-0 f", "delta 0 call-0 {}", "started 1 call-1 f", "delta 1 call-1 {}", "completed 0 call-0 f {}", "completed 1 call-1 f {}", "response.completed"},
		},
		"stated whole at the end": {
			[]string{tool(0, "a", "f", "{"), tool(1, "a", "", "}"), tool(0, "a", "f", "{}"), done},
			[]string{"started 0 a f", "delta 0 a {", "delta 0 a }", "completed 0 a f {}", "response.completed"},
		},
		"custom": {
			[]string{delta(`{"tool_calls":[{"id":"a","type":"custom","custom":{"name":"sh","input":"ls"}}]}`), done},
			[]string{"started 0 a sh", "delta 0 a ls", "completed 0 a sh ls", "response.completed"},
		},
		"cut, but called whole": {[]string{tool(0, "a", "f", "{"), finish("tool_calls"), done}, []string{"started 0 a f", "delta 0 a {", "error 0 a", "response.error"}},
		"aborted":               {[]string{tool(0, "a", "f", "{}"), finish("abort"), done}, []string{"started 0 a f", "delta 0 a {}", "error 0 a", "response.error"}},
		"no tokens left":        {[]string{tool(0, "a", "f", ""), finish("length"), done}, []string{"started 0 a f", "error 0 a", "response.error"}},
		"no name":               {[]string{tool(0, "a", "", "{}"), done}, []string{"response.error"}},
		"token limit":           {[]string{tool(0, "a", "f", "{"), finish("length"), done}, []string{"started 0 a f", "delta 0 a {", "error 0 a", "response.error"}},
		"cut":                   {[]string{tool(0, "a", "f", "{")}, []string{"started 0 a f", "delta 0 a {", "error 0 a", "response.error"}},
	} {
		events, _ := collect(t, clientOf(t, streamOf(c.chunks...)).ChatStream(t.Context(), hello))
		var got []string
		for _, e := range events {
			if e.Type == openai.TextDelta { // it only carries a chunk
				continue
			}
			line, isTool := strings.CutPrefix(string(e.Type), "response.tool_call.")
			if isTool {
				assert.NotEmpty(t, e.ItemID)
				line = strings.Join(strings.Fields(fmt.Sprintln(line, e.Index, e.CallID, e.Name, e.ArgumentsDelta, e.Arguments)), " ")
			}
			got = append(got, line)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestStreamedToolCallsAreInTheCompletion(t *testing.T) {
	got, err := clientOf(t, streamOf(tool(0, "a", "f", "{"), tool(0, "", "", "}"), finish("tool_calls"), done)).Chat(t.Context(), hello)
	require.NoError(t, err)
	assert.Equal(t, []openai.ToolCall{{ID: "a", Type: "function", Function: openai.FunctionCall{Name: "f", Arguments: "{}"}}}, got.Choices[0].Message.ToolCalls)
}

func TestMessagesAreMerged(t *testing.T) {
	const call = `"id":"a","type":"function","function":{"name":"f","arguments":`
	for name, c := range map[string]struct {
		deltas        []string
		text, message string
	}{
		"parts and text": {
			[]string{`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"h"}]}]}`, `{"content":[{"type":"thinking","thinking":[{"type":"text","text":"m"}]}]}`,
				`{"content":[{"type":"text","text":"Do "}]}`, `{"content":"not."}`, `{"content":""}`},
			"Do not.", `"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"Do not."}]`,
		},
		"text and then parts": {
			[]string{`{"content":"a"}`, `{"content":[{"type":"image_url","image_url":"x"}]}`, `{"content":{"type":"image_url","image_url":"y"}}`},
			"a", `"content":[{"type":"text","text":"a"},{"type":"image_url","image_url":"x"},{"type":"image_url","image_url":"y"}]`,
		},
		"a surrogate pair in two":      {[]string{`{"content":"a\ud83d"}`, `{"content":"\ude00\\ud83d"}`}, `a😀\ud83d`, `"content":"a😀\\ud83d"`},
		"a character's bytes in three": {[]string{"{\"content\":\"\xe2\"}", "{\"content\":\"\x82\"}", "{\"content\":\"\xac\xe2\"}"}, "€\ufffd", `"content":"€\ufffd"`},
		"the same piece twice":         {[]string{`{"role":"assistant","content":"ha","new":"ho"}`, `{"role":"assistant","content":"ha","new":"ho"}`}, "haha", `"content":"haha","new":"hoho"`},
		"chunks that only look alike": {
			[]string{`{"content":"a"}`, `{"content":"b"}`, `{"content":"c"}`, `{"content":"d","new":"e"}`, `{"content":"f","new":"g"}`, `{"content":"h","new":"g"}`, `{"content":"i","new":"g"}`},
			"abcdfhi", `"content":"abcdfhi","new":"eggg"`,
		},
		"items by index": {
			[]string{`{"details":[{"index":0,"type":"text","text":"a","format":"v1"}]}`, `{"details":[{"index":0,"text":"b","format":"v1"},{"index":0,"type":"secret","data":"z"}]}`},
			"", `"content":null,"details":[{"index":0,"type":"text","text":"ab","format":"v1"},{"index":0,"type":"secret","data":"z"}]`,
		},
		"a signature by itself, twice": {
			[]string{`{"tool_calls":[{` + call + `"{}"}}]}`, `{"tool_calls":[{"extra":{"x":"s"}}]}`, `{"tool_calls":[{"id":"","type":null,"extra":{"x":"s"}}]}`, `{"tool_calls":[]}`},
			"", `"content":null,"tool_calls":[{` + call + `"{}"},"extra":{"x":"s"}}]`,
		},
		"arguments as an object": {[]string{`{"tool_calls":[{` + call + `""}}]}`, `{"tool_calls":[{` + call + `{"n":1}}}]}`}, "", `"content":null,"tool_calls":[{` + call + `{"n":1}}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			var chunks []string
			for _, d := range c.deltas {
				chunks = append(chunks, delta(d))
			}
			want := `{"id":"c1","model":"m","created":7,"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant",` + c.message + `}}]}`
			var calls [][]openai.Event
			for _, client := range []*openai.Client{clientOf(t, streamOf(append(chunks, finish("stop"), done)...)), clientOf(t, answerWith(200, want))} {
				got, err := collect(t, client.ChatStream(t.Context(), hello))
				require.NoError(t, err)
				assert.Equal(t, c.text, textOf(got))
				assert.JSONEq(t, want, string(got[len(got)-1].Body))
				for i, event := range got {
					assert.True(t, utf8.Valid(event.Raw))
					got[i].Raw, got[i].Chunk = nil, nil
				}
				calls = append(calls, completedCalls(got))

				whole, err := client.Chat(t.Context(), hello)
				require.NoError(t, err)
				assert.Equal(t, c.text, whole.Text())
				assert.JSONEq(t, want, string(whole.Raw))
				for i, call := range whole.Choices[0].Message.ToolCalls {
					assert.Equal(t, calls[0][i].Arguments, call.Function.Arguments)
				}
			}
			assert.Equal(t, calls[0], calls[1])
		})
	}
}

func TestFieldsAroundTheMessageAreMerged(t *testing.T) {
	got, err := clientOf(t, streamOf(
		`{"id":"","created":0,"choices":[],"filters":[{"a":1}],"error":null}`,
		`{"id":"c","created":7,"citations":["x"],"usage":{"total_tokens":1},"choices":[{"delta":{"content":"a"},"logprobs":{"content":[{"token":"a"}]}}]}`,
		`{"id":"c","citations":["x","y"],"choices":[{"delta":{"content":"a"},"message":{"content":"aa","note":"n"},"logprobs":{"content":[{"token":"a"}]},"finish_reason":"eos"}]}`,
		`{"id":"","created":0,"usage":{"total_tokens":2},"choices":[{"logprobs":null,"finish_reason":null}]}`,
		`{"usage":{"total_tokens":0}}`,
	)).Chat(t.Context(), hello)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":"c","created":7,"object":"chat.completion","error":null,"filters":[{"a":1}],"citations":["x","y"],"usage":{"total_tokens":2},"choices":[
		{"index":0,"finish_reason":"eos","logprobs":{"content":[{"token":"a"},{"token":"a"}]},"message":{"role":"assistant","content":"aa","note":"n"}}]}`, string(got.Raw))
}

func TestEveryFramingOfAStreamIsRead(t *testing.T) {
	a, b := text("a"), `{"choices":[{"delta":{"content":"b"},"finish_reason":"stop"}]}`
	spread, err := json.MarshalIndent(json.RawMessage(a), "", " ")
	require.NoError(t, err)
	for _, body := range []string{
		"\ufeff" + strings.ReplaceAll(events(a, b, done), "\n", "\r\n"),
		strings.ReplaceAll(events(a, b, done), "\n", "\r"),
		"data:" + a + "\ndata:" + b + "\ndata:[DONE]",
		"\n\n: wait\n\nevent: ping\ndata: 12:00\n\nevent: message\nid: 1\n" + events(a) + "data: " + b,
		"data: " + strings.ReplaceAll(string(spread), "\n", "\r\ndata: ") + "\r\n\r\n" + events(b),
		a + "\n" + b + "\n",
		"\n \n" + `{"choices":[{"message":{"content":"ab"}}]}`,
		events(`{"choices":[{"message":{"content":"ab"}}]}`, done),
	} {
		got, err := collect(t, clientOf(t, answerWith(200, body)).ChatStream(t.Context(), hello))
		require.NoError(t, err, body)
		assert.Equal(t, "ab", textOf(got), body)
	}
}

func TestAnUnstreamedFailureKeepsItsBody(t *testing.T) {
	for _, size := range []int{1, 100_000} {
		body := `{"choices":[{"finish_reason":"length","message":{"content":"` + strings.Repeat("a", size) + `","tool_calls":[{"function":{"name":"f","arguments":"{"}}]}}]}`
		got, err := collect(t, clientOf(t, answerWith(200, body)).Send(t.Context(), openai.Request{Body: hello}))
		assert.ErrorContains(t, err, "token limit")
		assert.ErrorAs(t, err, new(*nnrp.DropError))
		require.Len(t, got, 1)
		assert.JSONEq(t, body, string(got[0].Body))
	}
}
