spellings: [ID]

constants:
  MaxCoats: {value: 9, doc: The most coats.}
  Edition: {text: first, informative: true, doc: The edition.}

capabilities:
  paint.gloss: Gloss paint.

enums:
  Color:
    doc: A color.
    type: u16
    values: {red: 0, green: 1, blue: 2}

flags:
  Finish:
    doc: A finish.
    type: u8
    values: {gloss: 0x1, dry: 0x2}

structs:
  Brush:
    doc: Paints a wall.
    size: 24
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation}
      - {name: color, at: 8, type: Color}
      - {name: finish, at: 10, type: Finish}
      - {name: coats, at: 11, type: u8}
      - {name: note_bytes, at: 12, type: u32}
      - {name: tilt, at: 16, type: i16}
      - {at: 18, reserved: 6}
    tail:
      - {name: note, length: note_bytes, doc: a note}
    examples:
      - {coats: 1}
    rules:
      - {id: few_coats, require: coats <= MaxCoats, broken_by: {coats: 10}}

messages:
  Paint:
    doc: Paints.
    code: 0x01
    family: control
    from: [client, server]
    metadata: Brush
    methods: {session: Paint}
    rules:
      - {id: on_lane, require: header.lane != 7, broken_by: {header.lane: 7}}
  Stop:
    doc: Stops.
    code: 0x02
    family: data
    from: [client]
    scope: frame
    ends: stopped
