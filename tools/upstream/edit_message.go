package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// editConstants follows the constants that nnrp-core has under the same name, but for its spelling.
func (e *editor) editConstants() {
	theirs := map[string]*node{"Release": block("text", e.Core.Version)}
	for name, value := range e.Core.Numbers {
		theirs[name] = block("value", number(value))
	}
	for name, texts := range e.Core.Texts {
		theirs[name] = block("text", strings.Join(texts, " "))
	}
	for _, ours := range e.all("constants").kids {
		for name, c := range theirs {
			key := c.kids[0].key
			if ours.get(key) == nil {
				continue
			}
			textDiffers := key == "text" && ours.str(key) != c.str(key)
			differs := textDiffers || ours.num(key) != c.num(key)
			if differs && sameName(ours.key, strings.TrimPrefix(name, "CURRENT_")) {
				ours.because("was %s", ours.str(key))
				ours.set(key, c.kids[0])
			}
		}
	}
}

func (e *editor) editMessages() {
	theirs := e.Messages()
	has := func(name string) bool {
		return slices.ContainsFunc(theirs, func(m release.Value) bool { return sameName(m.Name, name) })
	}
	for _, m := range theirs {
		all := e.all("messages")
		ours := all.find(func(n *node) bool { return sameName(n.key, m.Name) })
		renamed := all.find(func(n *node) bool { return n.num("code") == m.Number && !has(n.key) })
		switch {
		case ours != nil && ours.num("code") != m.Number:
			ours.because("had the code %s", ours.str("code"))
			ours.set("code", hex(m.Number))
		case ours != nil:
		case renamed != nil:
			renamed.because("was %s", renamed.key)
			e.renameEverywhere(renamed.key, m.Name)
		default:
			e.addMessage(m)
		}
	}
	for _, ours := range e.all("messages").kids {
		if has(ours.key) {
			continue
		}
		e.remove("messages", ours, "the release has no such message")
		name := ours.str("metadata")
		if s := e.declaration("structs", name); s != nil && e.Core.Struct(name) == nil && len(e.carrying(name)) == 0 {
			e.remove("structs", s, "it went with "+ours.key)
		}
	}
}

// addMessage guesses what nnrp-core does not say: the family from the nearest code, and the struct from the name.
func (e *editor) addMessage(m release.Value) {
	distance := func(n *node) uint64 { return max(n.num("code"), m.Number) - min(n.num("code"), m.Number) }
	nearest := slices.MinFunc(e.all("messages").kids, func(a, b *node) int { return cmp.Compare(distance(a), distance(b)) })
	from := &node{kind: list, flow: true, kids: []*node{word("client"), word("server")}}
	message := block("doc", docOf("", m.Name), "code", hex(m.Number), "family", nearest.str("family"), "from", from)
	guessed := "its family and senders are guesses, and it may need `metadata`"
	if name := m.Name + "Metadata"; e.declaration("structs", name) != nil {
		message.set("metadata", word(name))
		guessed = "its family, senders and struct are guesses"
	}
	declare(e.fileOf(nearest), "messages", m.Name, message)
	e.notef("%s is a new message: %s. Say what it means and give it methods.", m.Name, guessed)
}

// carrying returns the messages whose metadata is this struct.
func (e *editor) carrying(name string) []*node {
	messages := e.all("messages")
	messages.keep(func(m *node) bool { return m.str("metadata") == name })
	return messages.kids
}

// renameEverywhere renames a struct or a message. The ABI has names of its own, but for the structs that it copies.
func (e *editor) renameEverywhere(from, to string) {
	change := func(declaration, within *node) {
		before := within.String()
		rename(within, from, to)
		if before != within.String() && declaration.key != to {
			declaration.because("%s is now %s", from, to)
		}
	}
	for _, declaration := range slices.Concat(e.all("structs").kids, e.all("messages").kids) {
		change(declaration, declaration)
	}
	for _, s := range e.abi().get("structs").entries() {
		if copied := cmp.Or(s.get("takes"), s.get("gives")); copied != nil {
			change(s, copied)
		}
	}
}

// editCapabilities follows the lists of tokens that nnrp-core publishes.
func (e *editor) editCapabilities() {
	var tokens []string
	for _, name := range slices.Sorted(maps.Keys(e.Core.Texts)) {
		if strings.HasSuffix(name, "CAPABILITY_TOKENS") {
			tokens = append(tokens, e.Core.Texts[name]...)
		}
	}
	ours := e.all("capabilities").kids
	for _, token := range tokens {
		if e.declaration("capabilities", token) == nil {
			file := e.files[e.fileNames()[0]]
			if len(ours) > 0 {
				file = e.fileOf(ours[len(ours)-1])
			}
			declare(file, "capabilities", token, word(fmt.Sprintf("TODO describe %s.", token)))
		}
	}
	for _, token := range ours {
		if !slices.Contains(tokens, token.key) {
			e.remove("capabilities", token, "the release has no such token")
		}
	}
}
