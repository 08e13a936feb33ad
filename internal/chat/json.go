package chat

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Text travels through this package as it stands between a JSON string's quotes, which is called
// escaped here. Decoding each piece by itself would spoil a character that two chunks share.

func escaped(text gjson.Result) string { return text.Raw[1 : len(text.Raw)-1] }

func unquote(escaped string) string { return gjson.Parse(`"` + escaped + `"`).Str }

// String is text as a JSON value.
func String(text string) gjson.Result {
	return gjson.Result{Type: gjson.String, Str: text, Raw: string(gjson.AppendJSONString(nil, text))}
}

// Text returns the text of a message's content, which is a string or a list of parts.
func Text(content gjson.Result) string { return unquote(contentText(content)) }

// contentText is [Text], escaped.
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

// WholeCharacters parts escaped text from the beginning of a character at its end, if there is one.
func WholeCharacters(text string) (whole, rest string) {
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

// ValidUTF8 replaces each stray byte as a JSON decoder would, since the profile's events are UTF-8.
func ValidUTF8(data []byte) []byte {
	if utf8.Valid(data) {
		return data
	}
	return []byte(string(bytes.Runes(data)))
}

// Empty tells whether a value says nothing: it is missing, null, false, 0, "", [] or {}.
func Empty(value gjson.Result) bool {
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

// Objects yields those in a list, or one that stands in place of a list.
func Objects(value gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if value.IsObject() {
			yield(value)
			return
		}
		value.ForEach(func(_, item gjson.Result) bool { return !item.IsObject() || yield(item) })
	}
}

// RawFields opens one level of an object, so that fields can be changed and the rest stay exact.
func RawFields(object gjson.Result) map[string]any {
	all := map[string]any{}
	if object.IsObject() {
		for name, value := range object.All() {
			all[name.Str] = json.RawMessage(value.Raw)
		}
	}
	return all
}

// valid is json.Valid, at a third of the cost for a chunk of the usual size.
func valid(text string) bool {
	const shallow = 4 << 10 // gjson recurses, and only the length bounds its depth
	if len(text) <= shallow {
		return gjson.Valid(text)
	}
	return json.Valid([]byte(text))
}

// These add a field to an object that already has one, and is not closed yet.

func withJSON(object []byte, name, value string) []byte {
	return append(append(append(append(object, `,"`...), name...), `":`...), value...)
}

func withNumber(object []byte, name string, value int64) []byte {
	return strconv.AppendInt(withJSON(object, name, ""), value, 10)
}

func withText(object []byte, name, escaped string) []byte {
	return append(append(withJSON(object, name, `"`), escaped...), '"')
}
