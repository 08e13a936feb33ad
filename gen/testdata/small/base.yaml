# The least that any schema declares, apart from a message.
enums:
  RuntimeRole: {doc: A role., type: u8, prefix: Role, values: {nobody: 0, client: 1}}
  ResultTerminalState: {doc: An outcome., type: u8, prefix: Terminal, values: {success: 0, cancelled: 1}}
  OperationState:
    doc: A state.
    type: u8
    prefix: Operation
    values:
      running: 0
      done: {value: 1, terminal: success}
      stopped: {value: 2, terminal: cancelled}

structs:
  Header:
    doc: The header.
    size: 16
    fields:
      - {name: type, at: 0, type: MessageType}
      - {name: version, at: 1, type: u8, const: 1}
      - {name: lane, at: 2, type: u16}
      - {name: meta_len, at: 4, type: u32}
      - {name: body_len, at: 8, type: u32}
      - {at: 12, reserved: 4}
    examples: [{type: 1}]
