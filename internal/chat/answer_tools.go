package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// toolCall is a streamed call. It starts with its first arguments, since its name may come in pieces
// too, and ends exactly once.
type toolCall struct {
	*node
	choice         *choice
	index          int    // among all calls of the answer
	id, eventID    string // escaped; the second is made up if the backend gave none in time
	reported       int    // bytes of arguments
	started, ended bool
}

// toolCalls finds the call of a choice that a piece belongs to.
type toolCalls struct {
	last    *toolCall
	byIndex map[int64]*toolCall
	byID    map[string]*toolCall
}

func (t *toolCall) name() string {
	return string(cmp.Or(t.get("function"), t.get("custom")).get("name").text())
}

func (t *toolCall) arguments() *node {
	return cmp.Or(t.get("function").get("arguments"), t.get("custom").get("input"))
}

// find returns nil for the first piece of a call. Not all backends number their calls: some give
// each the index 0 or none, and some give no id either.
func (c *toolCalls) find(piece gjson.Result, id string) *toolCall {
	call, index := c.last, piece.Get("index")
	if index.Type == gjson.Number {
		call = c.byIndex[index.Int()]
	}
	name := piece.Get("function.name").Str + piece.Get("custom.name").Str
	mayContinue := call != nil || name == "" // it has a known index, or no name to start a call with
	switch {
	case call != nil && call.mayHaveID(id):
		return call
	case c.byID[id] != nil && mayContinue:
		return c.byID[id]
	case call == nil || name == "":
		return call
	case id != "":
		return nil
	case call.hasWholeArguments() && call.isFollowedBy(piece, name):
		return nil
	}
	return call
}

// mayHaveID tells whether id, if a piece gives one, is the call's own or the first that it gets.
func (t *toolCall) mayHaveID(id string) bool {
	if id == "" {
		return false
	}
	return id == t.id || t.id == ""
}

// isFollowedBy tells whether a piece with this name starts another call: it names another tool, or opens new arguments.
func (t *toolCall) isFollowedBy(piece gjson.Result, name string) bool {
	return name != unquote(t.name()) || strings.HasPrefix(piece.Get("function.arguments").String(), "{")
}

func (t *toolCall) hasWholeArguments() bool {
	arguments := t.arguments()
	if arguments != nil && arguments.kind == literalNode {
		return len(arguments.raw) > 0
	}
	return bytes.HasSuffix(arguments.text(), []byte("}")) && isWholeObject(string(arguments.text()))
}

func isWholeObject(escaped string) bool {
	return strings.HasSuffix(escaped, "}") && json.Valid([]byte(unquote(escaped)))
}

func (a *Answer) addToolCalls(c *choice, list *node, pieces gjson.Result) error {
	if pieces.IsArray() {
		list.become(listNode)
	}
	for piece := range Objects(pieces) {
		call := a.callOf(c, list, piece)
		for name, value := range piece.All() {
			if name.Str != "index" && name.Str != "id" {
				a.merge(a.field(call.node, name.Str), value, inToolCall, 0)
			}
		}
		if a.size > MaxAnswerBytes {
			return ErrTooLarge
		}
		if !call.started && call.name() == "" {
			continue
		}
		if fresh, _ := WholeCharacters(call.unreported()); fresh != "" {
			if err := a.report(call, fresh); err != nil {
				return err
			}
		}
	}
	return nil
}

// callOf returns the call that a piece continues or begins.
func (a *Answer) callOf(c *choice, list *node, piece gjson.Result) *toolCall {
	id := ""
	if given := piece.Get("id"); given.Type == gjson.String {
		id = escaped(given)
	}
	if c.tools.last == nil {
		c.tools = toolCalls{byIndex: map[int64]*toolCall{}, byID: map[string]*toolCall{}}
	}
	call := c.tools.find(piece, id)
	if call == nil {
		list.become(listNode)
		list.full = true
		call = &toolCall{node: a.child(list, ""), choice: c, index: len(a.calls)}
		a.calls = append(a.calls, call)
	}
	if call.id == "" && id != "" {
		call.id = strings.Clone(id)
		c.tools.byID[call.id] = call
		a.size += len(id)
	}
	if index := piece.Get("index"); index.Type == gjson.Number {
		c.tools.byIndex[index.Int()] = call
	}
	c.tools.last = call
	return call
}

func (t *toolCall) unreported() string {
	text := t.arguments().text()
	return string(text[min(t.reported, len(text)):])
}

func (a *Answer) beginFor(call *toolCall, kind string) []byte {
	event := withNumber(a.begin(kind), "index", int64(call.index))
	return withText(withText(event, "item_id", "item-"+strconv.Itoa(call.index)), "call_id", call.eventID)
}

// report starts a call if need be, and sends more of its arguments, if there are any.
func (a *Answer) report(call *toolCall, fresh string) error {
	if !call.started {
		call.started, call.eventID = true, cmp.Or(call.id, "call-"+strconv.Itoa(call.index))
		if err := a.emit(withText(a.beginFor(call, ToolCallStarted), "name", call.name())); err != nil {
			return err
		}
	}
	if fresh == "" {
		return nil
	}
	call.reported += len(fresh)
	return a.emit(withText(a.beginFor(call, ToolCallDelta), "arguments_delta", fresh))
}

// EndToolCalls ends the calls that are under way: all with cause if there is one, or else each as it deserves.
func (a *Answer) EndToolCalls(cause *Fault) error {
	var open []*toolCall
	for _, call := range a.calls {
		if call.ended || call.name() == "" {
			continue
		}
		arguments := call.argumentText()
		if err := a.report(call, arguments[min(call.reported, len(arguments)):]); err != nil {
			return err
		}
		open = append(open, call)
	}
	for _, call := range open {
		call.ended = true
		a.fill(call.node, "id", `"`+cmp.Or(call.id, call.eventID)+`"`)
		a.fill(call.node, "type", `"function"`)
		if err := a.emit(a.lastEvent(call, cause)); err != nil {
			return err
		}
	}
	return nil
}

// argumentText is all of the arguments, escaped, even if they came as an object.
func (t *toolCall) argumentText() string {
	if arguments := t.arguments(); arguments != nil && arguments.kind == literalNode {
		quoted := gjson.AppendJSONString(nil, string(arguments.raw))
		return string(quoted[1 : len(quoted)-1])
	}
	return string(t.arguments().text())
}

func (a *Answer) lastEvent(call *toolCall, cause *Fault) []byte {
	finish := call.choice.finishReason()
	if failedFinish.MatchString(finish) {
		cause = ErrCallInterrupted
	}
	cause = cmp.Or(cause, unfinishedCall(gjson.ParseBytes(call.appendJSON(nil)), finish))
	if cause != nil {
		data, _ := json.Marshal(map[string]string{"type": "server_error", "code": cause.Code, "message": cause.Message}) // it holds only strings
		return withJSON(a.beginFor(call, ToolCallFailed), "error", string(data))
	}
	return withText(withText(a.beginFor(call, ToolCallCompleted), "name", call.name()), "arguments", call.argumentText())
}
