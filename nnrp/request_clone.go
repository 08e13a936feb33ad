package nnrp

import (
	"bytes"
	"slices"
)

// Clone returns a request that shares no memory which its maker can change, for one that is sent later.
// The bytes of its objects never change, so they are not copied.
func (r Request) Clone() Request {
	r.Body, r.BodyParts = bytes.Clone(r.Body), r.cloneParts()
	r.Addresses, r.Objects = slices.Clone(r.Addresses), slices.Clone(r.Objects)
	for i := range r.Objects {
		r.Objects[i].Body = bytes.Clone(r.Objects[i].Body)
	}
	if r.Trace != nil {
		r.Trace = &TraceContext{Metadata: r.Trace.Metadata, Attributes: bytes.Clone(r.Trace.Attributes)}
	}
	if r.Priority != nil {
		r.Priority = new(*r.Priority)
	}
	if r.Budget != nil {
		r.Budget = new(*r.Budget)
	}
	return r
}

// cloneParts copies what lies between the embedded objects.
func (r *Request) cloneParts() (parts [][]byte) {
	rest := r.BodyParts
	for _, v := range r.objectVersions() {
		pages := v.bytes.Pages()
		if at := indexOfPages(rest, pages); v.embedded && at >= 0 {
			parts = append(append(parts, bytes.Join(rest[:at], nil)), pages...)
			rest = rest[at+len(pages):]
		}
	}
	if len(rest) > 0 {
		parts = append(parts, bytes.Join(rest, nil))
	}
	return parts
}
