# The enums of the message table, which every schema has.
enums:
  Family:
    doc: The part of the protocol that a message belongs to.
    type: u8
    values:
      connection: {value: 0, doc: "Handshakes, probes, and the opening and closing of sessions."}
      data: {value: 1, doc: "Submits, results and flow control."}
      control: {value: 2, doc: Steering of running operations.}
      object: {value: 3, doc: Objects shared by id.}
      cache: {value: 4, doc: Content kept under a key.}

  Scope:
    doc: The way a message names what it is about.
    type: u8
    values:
      session: {value: 0, doc: It names no operation.}
      operation: {value: 1, doc: "Its metadata names an operation. Where the rules allow 0, that means the session."}
      frame: {value: 2, doc: Only the header's frame id names the operation.}

  TailKind:
    doc: The shape of a message's body.
    type: u8
    prefix: Tail
    values:
      none: {value: 0, doc: It has no body.}
      free: {value: 1, doc: The body may have any length.}
      declared: {value: 2, doc: The metadata gives the length of each part of the body.}
