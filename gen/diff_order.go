package gen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Order says which side of a running fleet must take a revision first, so that no peer is sent what it would refuse
// or misread.
type Order string

// The orders of a rollout.
const (
	AnyOrder     Order = "any order"
	ServersFirst Order = "servers first" // a new client cannot work with an old server
	ClientsFirst Order = "clients first" // an old client cannot work with a new server
	AllAtOnce    Order = "all at once"   // neither pair can
)

// Rollout returns the order that suits all the changes.
func Rollout(changes []Change) Order {
	order := AnyOrder
	for _, c := range changes {
		order = order.and(c.Order)
	}
	return order
}

// ExplainRollout returns lines of text: the changes that force an order, and last the order that suits them all.
func ExplainRollout(changes []Change) string {
	var text strings.Builder
	list := func(heading string, belongs func(Change) bool) {
		if slices.ContainsFunc(changes, belongs) {
			fmt.Fprintln(&text, heading)
		}
		for _, c := range changes {
			if belongs(c) {
				fmt.Fprintln(&text, printable(fmt.Sprintf("  %s: %s", c.Subject, c.Detail)))
			}
		}
	}
	list("A new client may fail with an old server, because of:", func(c Change) bool { return c.Order == ServersFirst })
	list("An old client may fail with a new server, because of:", func(c Change) bool { return c.Order == ClientsFirst })
	list("Old and new may fail together either way round, because of:", func(c Change) bool { return c.Order == AllAtOnce })
	for _, token := range slices.Compact(slices.Sorted(slices.Values(mapped(changes, func(c Change) string { return c.Needs })))) {
		if token != "" {
			list("Send these only to a peer that has the capability "+token+":", func(c Change) bool { return c.Needs == token })
		}
	}
	fmt.Fprintln(&text, "Rollout:", Rollout(changes))
	return text.String()
}

// and returns the order that meets both.
func (o Order) and(other Order) Order {
	switch {
	case o == AnyOrder:
		return other
	case other == AnyOrder || other == o:
		return o
	}
	return AllAtOnce
}

// onlyIf returns the order if the condition holds. Otherwise nothing is forced.
func (o Order) onlyIf(condition bool) Order {
	if condition {
		return o
	}
	return AnyOrder
}

// traffic says how a declaration travels between an old peer and a new one. Each order follows from it and from one
// question: does the change make more bytes valid, or fewer?
type traffic struct {
	fromClient, fromServer bool

	handshake bool // some message that has it may come before capabilities are negotiated

	// Some message that has it is refused, by the old schema or the new, if its metadata is too long.
	oldExact, newExact bool
}

// anyTraffic is for what the schema does not tie to a message: the header, an extension, or a block of a body.
var anyTraffic = traffic{fromClient: true, fromServer: true, oldExact: true, newExact: true}

// receiversFirst is the order for a change that makes more valid, since an old receiver refuses the rest.
func (t traffic) receiversFirst() Order {
	return ServersFirst.onlyIf(t.fromClient).and(ClientsFirst.onlyIf(t.fromServer))
}

// sendersFirst is the order for a change that makes less valid, since an old sender still sends the rest.
func (t traffic) sendersFirst() Order {
	return ClientsFirst.onlyIf(t.fromClient).and(ServersFirst.onlyIf(t.fromServer))
}

func (t traffic) with(other traffic) traffic {
	return traffic{
		fromClient: t.fromClient || other.fromClient,
		fromServer: t.fromServer || other.fromServer,
		handshake:  t.handshake || other.handshake,
		oldExact:   t.oldExact || other.oldExact,
		newExact:   t.newExact || other.newExact,
	}
}

// trafficOf has the senders that both versions of a message have. One that came or went is a change of its own.
func trafficOf(a, b *message) traffic {
	return traffic{
		fromClient: a.fromClient && b.fromClient,
		fromServer: a.fromServer && b.fromServer,
		handshake:  b.forConnection,
		oldExact:   !a.longerMetadata,
		newExact:   !b.longerMetadata,
	}
}

// trafficOfStruct joins the traffic of the messages that carry a in the old schema and b in the new.
func (d *differ) trafficOfStruct(a, b *layout) (t traffic) {
	if !slices.ContainsFunc(d.old.messages, func(m *message) bool { return m.metadata == a || m.repeats(a) }) {
		return anyTraffic
	}
	kept, _, _ := d.matchMessages()
	for _, m := range kept {
		if m.old.metadata == a && m.new.metadata == b {
			t = t.with(trafficOf(m.old, m.new))
		}
		if m.old.repeats(a) && m.new.repeats(b) {
			t = t.with(trafficOf(m.old, m.new)).with(traffic{oldExact: true, newExact: true})
		}
	}
	return t
}

// repeats reports whether a part of the message's tail is a list of the struct.
func (m *message) repeats(s *layout) bool {
	return slices.ContainsFunc(m.tails(), func(t *tail) bool { return t.element == s })
}

// forcing gives its order to each change that report makes.
func (d *differ) forcing(order Order, report func()) {
	first := len(d.changes)
	report()
	for i := first; i < len(d.changes); i++ {
		d.changes[i].Order = order
	}
}

// listed returns the change that was reported for the subject under this rule, or nil.
func (d *differ) listed(rule, subject string) *Change {
	i := slices.IndexFunc(d.changes, func(c Change) bool { return c.Rule == rule && c.Subject == subject })
	if i < 0 {
		return nil
	}
	return &d.changes[i]
}

// orderAddition orders a change that lets a sender use something which old receivers refuse. If that needs a capability
// which old peers lack, a sender can ask first, and no order is forced.
func (d *differ) orderAddition(c *Change, added *decl, t traffic) {
	if d.isNewCapability(added.needs) && !t.handshake {
		c.Needs = added.needs
	} else {
		c.Order = c.Order.and(t.receiversFirst())
	}
}

func (d *differ) isNewCapability(token string) bool {
	return token != "" && find(d.old.capabilities, token) == nil
}

// compareNeeds compares the capability that a declaration needs. One that old peers lack keeps a new sender from
// sending them what they understand.
func (d *differ) compareNeeds(subject string, a, b *decl, t traffic) {
	withheld := a.needs != b.needs && d.isNewCapability(b.needs)
	d.forcing(t.receiversFirst().onlyIf(withheld), func() {
		d.changed(breaksIf(withheld, APIBreaking, Compatible), "needs-changed", subject, b.pos, "the capability that it needs",
			cmp.Or(a.needs, "none"), cmp.Or(b.needs, "none"))
	})
}

// orderValues orders the changes to an enum's values by one field that holds the enum in both schemas.
func (d *differ) orderValues(a, b *field, t traffic) {
	for _, v := range b.enum.values {
		subject := b.enum.name + "." + v.name
		if c := d.listed("value-added", subject); c != nil && !a.allows(v.number) {
			d.orderAddition(c, &v.decl, t)
		}
		if c := d.listed("needs-changed", subject); c != nil && d.isNewCapability(v.needs) {
			c.Order = c.Order.and(t.receiversFirst())
		}
	}
	for _, v := range a.enum.values {
		if c := d.listed("value-removed", b.enum.name+"."+v.name); c != nil && !b.allows(v.number) {
			c.Order = c.Order.and(t.sendersFirst())
		}
	}
}
