package gen

import (
	"slices"
	"strings"
)

// loadAnswers reads the "answers" of a message, once every message is known.
func (l *loader) loadAnswers(m *message, n *node) {
	r := l.record(n, "answers", answersForm)
	name, ok := l.text(r["message"])
	if !ok {
		return
	}
	question, pos := find(l.model.messages, name), r["message"].pos
	if question == nil {
		l.unknown(pos, "message", name, namesOf(l.model.messages))
		return
	}
	clientUnanswered := question.fromClient && !m.fromServer
	serverUnanswered := question.fromServer && !m.fromClient
	asksOfOperation := question.scope != nil && question.scope.name != scopeSession
	switch {
	case question == m || question.exchange != nil || m.exchange != nil:
		l.errorf(pos, "a message is one question or one answer, so %s cannot answer %s", m.name, name)
	case clientUnanswered || serverUnanswered:
		l.errorf(pos, "each side that receives %s must be able to send %s", name, m.name)
	case asksOfOperation || m.scope.name != scopeSession:
		l.errorf(pos, "a question and its answer name no operation; what ends an operation is a \"terminal\"")
	default:
		x := &exchange{question: question, answer: m}
		question.exchange, m.exchange = x, x
		l.loadMatch(x, r["by"])
		if question.metadata != nil {
			l.avoidLocals(question.metadata, waitingLocals)
		}
		if r["refusal"] != nil {
			x.refusal = l.loadRefusal(m, r["refusal"])
		}
	}
}

// loadMatch reads the key by which an answer finds its question. Both must hold it as the caller gave it.
func (l *loader) loadMatch(x *exchange, n *node) {
	name, ok := l.text(n)
	if !ok {
		return
	}
	x.key = find(l.model.keys, name)
	if x.key == nil {
		l.unknown(n.pos, "key", name, namesOf(l.model.keys))
		return
	}
	for _, m := range []*message{x.question, x.answer} {
		if !slices.Contains(x.key.structs, m.metadata) {
			l.errorf(n.pos, "the metadata of %s does not have the fields of %s", m.name, name)
		}
	}
	for _, p := range x.key.parts {
		if s := x.question.metadata; s != nil && p.in(s) != nil && slices.Contains(s.filled(), p.in(s).goName) {
			l.errorf(n.pos, "%s is filled in as the message is sent, so an answer cannot be matched by it", p.source)
		}
	}
}

// loadRefusal reads when the answer m says no, and the error for that. The error shows at least the fields that decide it.
func (l *loader) loadRefusal(m *message, n *node) *refusal {
	r := l.record(n, "a refusal", refusalForm)
	f := &refusal{decl: l.declare(r["error"], r["doc"], typeNaming), source: l.doc(r["when"]), named: map[*field]*enum{}}
	l.claim(l.refusals, "error", f.name, f.pos)
	if f.name != "" && !strings.HasPrefix(f.name, "Err") {
		l.errorf(f.pos, "the name of an error starts with Err")
	}
	if m.metadata == nil {
		l.errorf(n.pos, "%s has no metadata to refuse with", m.name)
		return nil
	}
	if c := (&conditions{loader: l, layout: m.metadata}); f.source != "" {
		f.when = c.parseCondition(f.source, r["when"])
	}
	f.shows = mapped(f.when.operands(), func(e *expr) *field { return e.field })
	for _, item := range l.oneOrMany(r["shows"]) {
		if item.kind != mapNode {
			l.loadShown(f, l.fieldOf(m.metadata, item), nil)
		}
		for _, e := range item.entries {
			l.loadShown(f, l.fieldOf(m.metadata, e.key), e.value)
		}
	}
	return f
}

// loadShown adds a field to those that the error shows, by the names of an enum if as gives one.
func (l *loader) loadShown(r *refusal, f *field, as *node) {
	if f != nil && !slices.Contains(r.shows, f) {
		r.shows = append(r.shows, f)
	}
	switch name, ok := l.text(as); {
	case f == nil || !ok:
	case l.enums[name] == nil:
		l.unknown(as.pos, "enum", name, keysOf(l.enums))
	case f.kind != numberField || f.integer != l.enums[name].integer:
		l.errorf(as.pos, "only a plain %s can be shown as a %s", l.enums[name].integer, name)
	default:
		r.named[f] = l.enums[name]
	}
}
