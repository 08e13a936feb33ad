package gen

import "slices"

// This file works out which capabilities a value can need. A token is needed by a message, by an extension, by a
// field that is not zero, or by a value that a field holds.

// tokenSet returns the tokens in order, each once, and without the empty one.
func tokenSet(tokens ...string) []string {
	tokens = slices.Compact(slices.Sorted(slices.Values(tokens)))
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" })
}

// tokens returns every capability that the schema knows, imported ones included.
func (m *Model) tokens() []string {
	if m.base != nil {
		return tokenSet(slices.Concat(namesOf(m.base.capabilities), namesOf(m.capabilities))...)
	}
	return tokenSet(namesOf(m.capabilities)...)
}

// gatedValues returns those values of the field's enum that need a capability.
func (f *field) gatedValues() []*enumValue {
	if f.enum == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.enum.values), func(v *enumValue) bool { return v.needs == "" })
}

// mayNeed returns the tokens that some value of the struct needs, leaving its tails aside.
func (s *layout) mayNeed() []string {
	var tokens []string
	for _, f := range s.fields {
		tokens = append(tokens, f.needs)
		for _, v := range f.gatedValues() {
			tokens = append(tokens, v.needs)
		}
	}
	return tokenSet(tokens...)
}

// mayNeed returns the tokens that some element of the part needs.
func (t *tail) mayNeed() []string {
	if t.element == nil {
		return nil
	}
	return t.element.mayNeed()
}

// mayNeedWithTails returns the tokens that the struct, or what follows it, can need.
func (s *layout) mayNeedWithTails() []string {
	return tokenSet(append(slices.Concat(mapped(s.tails, (*tail).mayNeed)...), s.mayNeed()...)...)
}

// mayNeed returns the tokens that some value of the extension needs.
func (x *extension) mayNeed() []string {
	return tokenSet(append(x.layout.mayNeedWithTails(), x.needs)...)
}

// mayNeed returns the tokens that some packet of this message needs, by its header too.
func (m *Model) mayNeed(of *message) []string {
	tokens := append(m.header.mayNeed(), of.needs)
	if of.metadata != nil {
		tokens = append(tokens, of.metadata.mayNeedWithTails()...)
	}
	return tokenSet(tokens...)
}
