package openai

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Text travels through this package as it stands between a JSON string's quotes, which is called
// escaped here. Decoding each piece by itself would spoil a character that two chunks share.

func escaped(text gjson.Result) string { return text.Raw[1 : len(text.Raw)-1] }

func unquote(escaped string) string { return gjson.Parse(`"` + escaped + `"`).Str }

// contentText returns the escaped text of a message's content, which is a string or a list of parts.
func contentText(content gjson.Result) string {
	if content.Type == gjson.String {
		return escaped(content)
	}
	var all strings.Builder
	for _, part := range content.Array() {
		kind := part.Get("type").Str
		isText := kind == "" || kind == "text" || kind == "output_text"
		if part.IsObject() && isText {
			part = part.Get("text")
		}
		if part.Type == gjson.String {
			all.WriteString(escaped(part))
		}
	}
	return all.String()
}

// endsInHighSurrogate makes sure that the escape's backslash is not itself escaped.
var endsInHighSurrogate = regexp.MustCompile(`(^|[^\\])(\\\\)*\\u[dD][89abAB]..$`)

// wholeCharacters parts escaped text from the beginning of a character at its end, if there is one.
func wholeCharacters(text string) (whole, rest string) {
	if cut := len(text) - len(`\ud83d`); cut >= 0 && text[cut] == '\\' && endsInHighSurrogate.MatchString(text) {
		return text[:cut], text[cut:]
	}
	for cut := max(len(text)-utf8.UTFMax+1, 0); cut < len(text); cut++ {
		if !utf8.FullRuneInString(text[cut:]) {
			return text[:cut], text[cut:]
		}
	}
	return text, ""
}

// validUTF8 replaces each stray byte as a JSON decoder would, since the profile's events are UTF-8.
func validUTF8(data []byte) []byte {
	if utf8.Valid(data) {
		return data
	}
	return []byte(string(bytes.Runes(data)))
}

// empty tells whether a value says nothing: it is missing, null, false, 0, "", [] or {}.
func empty(value gjson.Result) bool {
	switch value.Type {
	case gjson.String:
		return value.Str == ""
	case gjson.Number:
		return value.Num == 0
	case gjson.JSON:
		inside := strings.TrimSpace(value.Raw[1:])
		return inside == "]" || inside == "}"
	default:
		return value.Type != gjson.True
	}
}

// objects yields those in a list, or one that stands in place of a list.
func objects(value gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if value.IsObject() {
			yield(value)
			return
		}
		value.ForEach(func(_, item gjson.Result) bool { return !item.IsObject() || yield(item) })
	}
}

// rawFields opens one level of an object, so that fields can be changed and the rest stay exact.
func rawFields(object gjson.Result) fields {
	all := fields{}
	if object.IsObject() {
		for name, value := range object.All() {
			all[name.Str] = json.RawMessage(value.Raw)
		}
	}
	return all
}
