package main

import (
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var headerLayout = gen.LayoutOf("Header")

// packetView is a packet as decode prints it and encode reads it.
type packetView struct {
	gen.Header
	Metadata gen.Metadata `json:"metadata,omitempty"`
	// MetadataExtra follows the metadata's fields, as some handshake messages allow.
	MetadataExtra hexBytes `json:"metadata_extra,omitempty"`
	Body          hexBytes `json:"body,omitempty"`
}

// viewOf shows metadata that does not decode as bytes.
func viewOf(p nnrp.Packet) packetView {
	view := packetView{Header: p.Header, MetadataExtra: p.Meta, Body: p.Body}
	if m, err := p.Metadata(); err == nil && m != nil {
		view.Metadata, view.MetadataExtra = m, p.Meta[p.Header.Type.Info().MetadataSize:]
	}
	return view
}

// fieldsOf yields the name and value of each field of a struct, or of a pointer to one.
func fieldsOf(layout *gen.Layout, value any) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		if value == nil {
			return
		}
		for i, field := range layout.Fields {
			if !yield(field.Name, reflect.Indirect(reflect.ValueOf(value)).Field(i)) {
				return
			}
		}
	}
}

// long lists every field, one to a line.
func (v packetView) long() string {
	var text strings.Builder
	const line = "    %-32s %v\n"
	text.WriteString("  header\n")
	for name, value := range fieldsOf(headerLayout, v.Header) {
		fmt.Fprintf(&text, line, name, value)
	}
	if v.Metadata != nil {
		text.WriteString("  metadata\n")
	}
	for name, value := range fieldsOf(v.Type.Info().Metadata, v.Metadata) {
		fmt.Fprintf(&text, line, name, value)
	}
	if len(v.MetadataExtra) > 0 {
		fmt.Fprintf(&text, "  metadata_extra %x\n", []byte(v.MetadataExtra))
	}
	if len(v.Body) > 0 {
		fmt.Fprintf(&text, "  body %s\n", preview(v.Body, 256))
	}
	return text.String()
}

// short lists the fields that are not zero, on one line.
func (v packetView) short() string {
	words := []string{v.Type.String()}
	add := func(fields iter.Seq2[string, reflect.Value]) {
		for name, value := range fields {
			if !value.IsZero() && name != "type" && name != "meta_len" {
				words = append(words, fmt.Sprintf("%s=%v", name, value))
			}
		}
	}
	add(fieldsOf(headerLayout, v.Header))
	add(fieldsOf(v.Type.Info().Metadata, v.Metadata))
	if len(v.Body) > 0 {
		words = append(words, "body="+preview(v.Body, 64))
	}
	return strings.Join(words, " ")
}

// preview quotes the start of a body if it is text, and otherwise gives it in hex.
func preview(body []byte, limit int) string {
	head, more := body, ""
	if len(body) > limit {
		head, more = body[:limit], fmt.Sprintf("... (%d bytes in all)", len(body))
	}
	if utf8.Valid(body) && !strings.ContainsRune(string(head), 0) {
		return strconv.Quote(string(head)) + more
	}
	return fmt.Sprintf("%x%s", head, more)
}
