package openai

import (
	"cmp"
	"hash/fnv"
	"io"

	"github.com/tidwall/gjson"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// subject is what routing reads of a request.
type subject struct {
	operation string
	model     string
	// prefixes has a hash of the conversation up to each of its messages, from the first that a user
	// wrote. What comes before that, such as a system prompt, tells no conversation from another.
	prefixes []uint64
	previous string // the stored response that it continues
}

// subjectOf leaves out what it cannot read: the server will say what is wrong.
func subjectOf(submit nnrp.Request) (s subject) {
	data, err := unwrap(submit.Payloads())
	if err != nil {
		return s
	}
	sent := gjson.ParseBytes(data)
	var instructions, messages gjson.Result
	for name, value := range sent.Get("body").ForEach { // of two with one name the last counts, as in backends
		switch name.Str {
		case "model":
			s.model = value.Str
		case "previous_response_id":
			s.previous = value.Str
		case "instructions":
			instructions = value
		case "messages", "input":
			messages = value
		}
	}
	s.operation = sent.Get("operation").Str
	if s.operation != CreateEmbeddings {
		s.prefixes = prefixesOf(s.model+instructions.Raw, messages)
	}
	return s
}

// prefixesOf hashes only roles and contents, since a client may send its history in another form than it first did.
func prefixesOf(start string, messages gjson.Result) (prefixes []uint64) {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, start) // a hash cannot fail
	add := func(role, content string) {
		_, _ = io.WriteString(hash, role)
		_, _ = io.WriteString(hash, content)
		if role == "user" || len(prefixes) > 0 {
			prefixes = append(prefixes, hash.Sum64())
		}
	}
	if messages.Type == gjson.String {
		add("user", messages.Raw)
		return prefixes
	}
	for _, message := range messages.ForEach {
		add(message.Get("role").Str, cmp.Or(message.Get("content").Raw, message.Raw))
	}
	return prefixes
}
