# yaml-language-server: $schema=./nnrp.schema.json

# How a Go client makes sure that a Go server has a request's objects. It is no part of NNRP; docs/architecture.md describes it.

constants:
  GoAsksForObject: {value: 0xbf03, doc: "The view id of the OBJECT_RELEASE by which a Go server tells a Go client that an operation waits for an object which it does not have."}

enums:
  ObjectUse:
    doc: How a request of this SDK uses an object. It is no part of NNRP.
    type: u32
    prefix: ObjectUse
    values:
      attached: {value: 0, doc: The handler asks for it by its id.}
      embedded: {value: 1, doc: It is a part of the body that was left out.}

structs:
  ObjectPlace:
    doc: The start of the metadata of an OBJECT_REF without which a Go server must not start the handler. If the reference names no version, the bytes that follow are the object, in place of a stored one.
    size: 16
    fields:
      - {name: mark, at: 0, type: u32, const: GoPeerMark, doc: Tells it from an application's own metadata.}
      - {name: use, at: 4, type: ObjectUse, doc: What the object is for.}
      - {name: body_offset, at: 8, type: u64, doc: Where an embedded object starts in the whole body.}
