package openai

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// shape is a chunk whose only news was one piece of text, with that piece cut out. Most of a stream's
// chunks differ in nothing else, so those that fit the shape need no parsing and no merge.
type shape struct {
	before, after string
	choice        *choice
	text          *node // nil if there is no shape
}

// noteShape is told each string of a delta before it is merged into text.
func (a *answer) noteShape(c *choice, text *node, piece gjson.Result) {
	if piece.Str != "" && text.kind == textNode && inDelta.continues(text.name, nil, "") { // so it is no label
		start := piece.Index - a.source.Index
		a.shape = shape{before: a.source.Raw[:start], after: a.source.Raw[start+len(piece.Raw):], choice: c, text: text}
	}
}

// addAlike adds a chunk if it fits the shape of the last one.
func (a *answer) addAlike(chunk string) (fits bool, err error) {
	s := a.shape
	piece, begins := strings.CutPrefix(chunk, s.before)
	piece, ends := strings.CutSuffix(piece, s.after)
	sameShape := s.text != nil && begins && ends
	isQuoted := len(piece) > len(`""`) && piece[0] == '"' && piece[len(piece)-1] == '"'
	if !sameShape || !isQuoted || !json.Valid([]byte(piece)) {
		return false, nil
	}
	piece = piece[1 : len(piece)-1]
	a.extend(s.text, piece)
	if a.size > maxAnswerBytes {
		return true, errAnswerTooLarge
	}
	a.chunk = chunk
	if s.text.name == "content" {
		err = a.addText(s.choice, piece)
	}
	if err == nil && a.chunk != "" {
		err = a.emitText(s.choice.index, "")
	}
	a.chunk = ""
	return true, err
}
