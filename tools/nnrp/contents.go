package main

import (
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// contentsOf describes the inside of a valid packet's body, if it has structure. A fault there is shown,
// but does not make the packet bad, since no runtime looks at a body before it delivers it.
func contentsOf(p rawpacket.Packet) (contents fieldList) {
	if p.Type().Info().Capabilities {
		tokens, _ := message.DecodeCapabilities(p.Body()) // checked with the packet
		return fieldList{{"capabilities", append([]string{}, tokens...)}}
	}
	regions, splitErr := body.Split(p.Body())
	if errors.Is(splitErr, body.ErrBare) {
		return nil
	}
	add := func(name string, parts []fieldList) {
		if len(parts) > 0 {
			contents = append(contents, field{name, parts})
		}
	}
	payloads, payloadErr := body.Payloads(regions, func(d gen.TypedPayloadDescriptor, data []byte) fieldList {
		return append(structFields(gen.LayoutOf("TypedPayloadDescriptor"), d), dataField(data))
	})
	add("payloads", payloads)
	references, referenceErr := regions.References()
	add("references", listOf(references, func(r gen.ObjectReferenceBlock) fieldList {
		return structFields(gen.LayoutOf("ObjectReferenceBlock"), r)
	}))
	var tensorErr error
	if tiling, isTensor := tilingOf(p); isTensor {
		var tensor body.Tiled
		tensor, tensorErr = regions.Tiled(tiling, nil)
		if tensorErr == nil {
			contents = append(contents, field{"tensor", tensorFields(tensor)})
		}
	}
	add("extensions", listOf(regions.Extensions, extensionFields))
	if err := cmp.Or(splitErr, payloadErr, referenceErr, tensorErr); err != nil {
		contents = append(contents, field{"error", err.Error()})
	}
	return contents
}

func listOf[T any](parts []T, describe func(T) fieldList) (list []fieldList) {
	for _, part := range parts {
		list = append(list, describe(part))
	}
	return list
}

// tilingOf returns what the metadata of a submit or a result says of its tensor.
func tilingOf(p rawpacket.Packet) (body.Tiling, bool) {
	if m, ok := gen.MsgFrameSubmit.Match(p.Type(), p.Meta()); ok {
		return body.Tiling{Tiles: int(m.TileCount), Sections: int(m.SectionCount), Mode: m.TileIndexMode, Base: m.TileBaseID}, m.PayloadKindBitmap.Has(gen.PayloadTensor)
	}
	m, _ := gen.MsgResultPush.Match(p.Type(), p.Meta())
	tiling := body.Tiling{Tiles: int(m.TileCount), Sections: int(m.SectionCount), Base: m.TileBaseID}
	if m.TileIndexBytes > 0 {
		tiling.Mode = gen.TileIndexRawU16
	}
	return tiling, m.PayloadKindBitmap.Has(gen.PayloadTensor)
}

func tensorFields(t body.Tiled) fieldList {
	fields := fieldList{{"tile_ids", tileIDs(append([]uint16{}, t.Index.IDs...))}}
	if len(t.Camera) > 0 {
		fields = append(fields, field{"camera", fieldList{dataField(t.Camera)}})
	}
	return append(fields, field{"sections", listOf(t.Sections, func(s body.Section) fieldList {
		return structFields(gen.LayoutOf("TensorSectionDescriptor"), s.TensorSectionDescriptor)
	})})
}

func extensionFields(x body.Extension) fieldList {
	fields := fieldList{{"type", gen.SDKExtension(x.Type)}, {"critical", x.Critical}, {"profile_id", x.Profile}}
	if x.Type == uint16(gen.ExtensionLabels) {
		if labels, err := body.ReadLabels(x.Data); err == nil {
			return append(fields, field{"labels", labelSet(labels)})
		}
	}
	return append(fields, dataField(x.Data))
}

func dataField(data []byte) field {
	if utf8.Valid(data) {
		return field{"text", textPart(data)}
	}
	return field{"hex", binaryPart(data)}
}

// These are whole in JSON, and short or quoted as text.
type (
	textPart   string
	binaryPart []byte
	tileIDs    []uint16
	labelSet   map[string]string
)

func (t textPart) String() string                 { return preview([]byte(t), previewBytes) }
func (b binaryPart) String() string               { return preview(b, previewBytes) }
func (b binaryPart) MarshalText() ([]byte, error) { return hexBytes(b).MarshalText() }
func (l labelSet) String() string                 { return fmt.Sprintf("%q", map[string]string(l)) }

func (ids tileIDs) String() string {
	const shown = 32
	if len(ids) > shown {
		return fmt.Sprintf("%v... (%d in all)", []uint16(ids[:shown]), len(ids))
	}
	return fmt.Sprint([]uint16(ids))
}
