# yaml-language-server: $schema=./nnrp.schema.json

# What this SDK adds to bodies by the protocol's own means: three extension frames, none of them
# critical, and one payload schema. The protocol assigns no numbers to either, so these are ours.

constants:
  FirstSDKExtension: {value: 0xbf00, doc: The lowest extension type that this SDK keeps for itself.}
  LastSDKExtension: {value: 0xbfff, doc: The highest extension type that this SDK keeps for itself.}
  SafetensorsSchemaID: {value: 0x736e6574, doc: "The schema id that picks out a safetensors buffer among several opaque payloads. This SDK reads it but does not send it, since a payload with no profile may name no schema."}
  SafetensorsSchemaVersion: {value: 1, doc: The version of the schema of a safetensors payload.}

enums:
  SDKExtension:
    doc: The type of an extension frame that this SDK defines.
    type: u16
    prefix: Extension
    values:
      labels: {value: 0xbf00, doc: "Pairs of strings, each after a LabelHeader."}
      bare_body: {value: 0xbf01, doc: A BareBodyMarker.}
      section_shapes: {value: 0xbf02, doc: "The axes of tensor sections, each after a SectionShapeHeader."}

structs:
  LabelHeader:
    doc: The start of one label. Its key and then its value follow, in UTF-8. Labels come in rising order of their keys' bytes.
    size: 4
    fields:
      - {name: key_bytes, at: 0, type: u16, doc: The length of the key.}
      - {name: value_bytes, at: 2, type: u16, doc: The length of the value.}
    examples:
      - {key_bytes: 6, value_bytes: 4}
    rules:
      - {id: key_set, doc: The key must not be empty., require: key_bytes != 0, broken_by: {key_bytes: 0}}

  BareBodyMarker:
    doc: Says that a submit's only payload is a bare body, which was wrapped so that it could carry extension frames.
    size: 8
    fields:
      - {name: payload_kind_bitmap, at: 0, type: PayloadKindBitmap, doc: What the submit's metadata said before the wrapping.}
      - {name: payload_frame_count, at: 4, type: u16, doc: What the submit's metadata said before the wrapping.}
      - {at: 6, reserved: 2}

  SectionShapeHeader:
    doc: The start of one section's shape. A u32 for each axis follows, the slowest first. Shapes come in the order of their sections.
    size: 4
    fields:
      - {name: role_id, at: 0, type: u16, doc: The section.}
      - {name: rank, at: 2, type: u8, doc: How many axes it has.}
      - {at: 3, reserved: 1}
