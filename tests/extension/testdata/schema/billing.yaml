extensions:
  Cost:
    doc: Tells what a result cost, and which cached objects went into it.
    type: 0x8002
    size: 24
    fields:
      - {name: invoice, at: 0, type: bytes, size: 16, doc: The invoice that has it.}
      - {name: version, at: 16, type: u8, const: VersionMajor}
      - {name: payer, at: 17, type: RuntimeRole, doc: Who pays.}
      - {name: object_count, at: 18, type: u16}
      - {name: cents, at: 20, type: u32, doc: The price.}
    tail:
      - {name: objects, count: object_count, of: ObjectReferenceBlock, doc: the objects}
    rules:
      - {id: tools_are_free, require: payer != RoleTool || cents == 0, broken_by: {payer: tool, cents: 1}}

  Hurry:
    doc: Asks for haste.
    type: 0x8003
    size: 1
    fields:
      - {name: much, at: 0, type: bool}
