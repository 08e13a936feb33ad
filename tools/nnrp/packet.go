package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// packetView is a packet as decode prints it and encode reads it. It holds every byte, of a bad packet too.
type packetView struct {
	gen.Header
	// Constants are those of the header that have a wrong value.
	Constants fieldList `json:"constants,omitempty"`
	Metadata  fieldList `json:"metadata,omitempty"`
	// MetadataExtra follows the metadata's fields, as some handshake messages allow.
	MetadataExtra hexBytes `json:"metadata_extra,omitempty"`
	// MetadataHex stands for metadata that is too short to have fields, even when it is empty.
	MetadataHex *hexBytes `json:"metadata_hex,omitempty"`
	Body        hexBytes  `json:"body,omitempty"`
}

func viewOf(p nnrp.Packet) packetView {
	view := viewOfBytes(rawpacket.New(p.Header, p.Meta, nil))
	view.Header, view.Body = p.Header, p.Body
	return view
}

func viewOfBytes(p rawpacket.Packet) packetView {
	meta, layout := p.Meta(), metadataLayout(p.Type())
	view := packetView{Header: p.Header(), Constants: wrongConstants(p, rawpacket.HeaderLayout), Body: p.Body()}
	switch {
	case layout == nil:
		view.MetadataExtra = meta
	case len(meta) < layout.Size:
		view.MetadataHex = new(hexBytes(meta))
	default:
		view.Metadata, view.MetadataExtra = append(fieldsOf(meta, layout), wrongConstants(meta, layout)...), meta[layout.Size:]
	}
	return view
}

// metadataLayout is nil for a message that is unknown or has no metadata.
func metadataLayout(t gen.MessageType) *gen.Layout {
	if info := t.Info(); info != nil {
		return info.Metadata
	}
	return nil
}

func fieldsOf(data []byte, layout *gen.Layout) (fields fieldList) {
	for i, f := range layout.Fields {
		value := rawpacket.Value(data, layout, i)
		if f.Bytes {
			value = hexBytes(rawpacket.Bytes(data, f))
		} else if f.Float && !isFinite(reflect.ValueOf(value)) {
			value = fmt.Sprintf("%#x", rawpacket.Get(data, f))
		}
		fields = append(fields, field{f.Name, value})
	}
	return fields
}

func isFinite(v reflect.Value) bool {
	return v.CanFloat() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
}

var blanks sync.Map

// blank returns a struct's encoding with its constants set and every field zero. It must not be changed.
func blank(layout *gen.Layout) []byte {
	if data, ok := blanks.Load(layout); ok {
		return data.([]byte)
	}
	data := gentest.Seeds(layout)[0].Data
	for _, f := range layout.Fields {
		clear(rawpacket.Bytes(data, f))
	}
	blanks.Store(layout, data)
	return data
}

// wrongConstants lists the constants and reserved ranges that do not have their value.
func wrongConstants(data []byte, layout *gen.Layout) (fields fieldList) {
	for _, f := range layout.Fixed {
		switch got := rawpacket.Bytes(data, f); {
		case bytes.Equal(got, rawpacket.Bytes(blank(layout), f)):
		case f.Width > 8:
			fields = append(fields, field{f.Name, hexBytes(got)})
		default:
			fields = append(fields, field{f.Name, rawpacket.Get(data, f)})
		}
	}
	return fields
}

// structFields is fieldsOf for a struct that has been decoded.
func structFields(layout *gen.Layout, value any) (fields fieldList) {
	for i, f := range layout.Fields {
		fields = append(fields, field{f.Name, reflect.ValueOf(value).Field(i).Interface()})
	}
	return fields
}

func (v packetView) headerFields() fieldList {
	return slices.Concat(v.Constants, structFields(rawpacket.HeaderLayout, v.Header))
}

// long lists every field, one to a line.
func (v packetView) long() string {
	text := v.headerFields().section("header", "  ") + v.Metadata.section("metadata", "  ")
	if len(v.MetadataExtra) > 0 {
		text += fmt.Sprintf("  metadata_extra %v\n", v.MetadataExtra)
	}
	if v.MetadataHex != nil {
		text += fmt.Sprintf("  metadata_hex %v\n", v.MetadataHex)
	}
	if len(v.Body) > 0 {
		text += fmt.Sprintf("  body %s\n", preview(v.Body, previewBytes))
	}
	return text
}

// short lists the fields that are not zero, on one line.
func (v packetView) short() string {
	words := []string{v.Type.String()}
	for _, f := range slices.Concat(v.headerFields(), v.Metadata) {
		if !reflect.ValueOf(f.value).IsZero() && f.name != "type" && f.name != "meta_len" {
			words = append(words, fmt.Sprintf("%s=%v", f.name, f.value))
		}
	}
	if len(v.MetadataExtra) > 0 || v.MetadataHex != nil {
		words = append(words, fmt.Sprintf("meta_len=%d", v.MetaLen))
	}
	if len(v.Body) > 0 {
		words = append(words, "body="+preview(v.Body, 64))
	}
	return strings.Join(words, " ")
}

type field struct {
	name  string
	value any // a []fieldList is a list of parts
}

// fieldList is named values in order. It is an object in JSON.
type fieldList []field

func (l fieldList) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(l))
	for i, f := range l {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Appendf(nil, "%q:%s", f.name, value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// section lists the fields under a heading, or is empty if there are none.
func (l fieldList) section(heading, indent string) string {
	if len(l) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(indent + heading + "\n")
	for _, f := range l {
		switch value := f.value.(type) {
		case fieldList:
			text.WriteString(value.section(f.name, indent+"  "))
		case []fieldList:
			for i, part := range value {
				text.WriteString(part.section(fmt.Sprintf("%s[%d]", f.name, i), indent+"  "))
			}
		default:
			fmt.Fprintf(&text, "%-36s %v\n", indent+"  "+f.name, value)
		}
	}
	return text.String()
}

// previewBytes is how much of a body, or of a part of one, decode prints as text.
const previewBytes = 256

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
