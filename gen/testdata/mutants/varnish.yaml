# With mixing.yaml and the files in small, this makes the generator write every kind of code that a codec package has.
constants:
  Seal: {text: OK, doc: What a can starts with.}
  Formula: {value: 3, doc: The formula.}

enums:
  Grade:
    doc: A grade.
    type: u32
    values: {unknown: 0, fine: 2, fair: 3, poor: 4, raw: 9, lost: 0x90}

flags:
  Permits:
    doc: The places where a roll may be used.
    type: u64
    open: true
    values: {indoors: 0x1, at_sea: 0x8000000000000000}

structs:
  Can:
    doc: A block that no message carries.
    size: 32
    fields:
      - {name: seal, at: 0, type: u16, const: Seal}
      - {name: formula, at: 2, type: u8, const: Formula}
      - {name: grade, at: 3, type: Grade, stored: u8}
      - {name: used, at: 4, type: u16}
      - {name: spare, at: 6, type: u16}
      - {name: total, at: 8, type: u16}
      - {name: shaken, at: 10, type: bool}
      - {name: tint, at: 11, type: Verdict, open: true}
      - {name: start, at: 12, type: u32}
      - {name: span, at: 16, type: u32}
      - {name: front_bytes, at: 20, type: u32}
      - {name: back_bytes, at: 24, type: u32}
      - {name: rows, at: 28, type: u8}
      - {name: columns, at: 29, type: u8}
      - {name: warmth, at: 30, type: i8}
      - {name: colors, at: 31, type: u8}
    tail:
      - {name: front, length: front_bytes, doc: the front label}
      - {name: back, length: back_bytes, doc: the back label}
    examples:
      - {grade: fine}
    rules:
      - {id: adds_up, require: used + spare == total, broken_by: {used: 1}}
      - {id: span_fits, require: start + span <= 0xffffffff, broken_by: {start: 0xffffffff, span: 9}}
      - {id: grid_fits, require: rows * columns < 1000, broken_by: {rows: 200, columns: 200}}
      - {id: aligned, require: start % 4 == 0 || shaken, broken_by: {start: 2}}
      - {id: mild, require: warmth - rows > -300, broken_by: {warmth: -128, rows: 255}}
      - {id: plain_if_raw, require: grade != GradeRaw || (colors | rows) &^ 3 == 0 && colors & 1 == 0, broken_by: {grade: raw, colors: 1}}

  Roll:
    doc: A roll of paper.
    size: 16
    fields:
      - {name: stripe_count, at: 0, type: u32}
      - {name: print_bytes, at: 4, type: u32}
      - {name: permits, at: 8, type: Permits}
    tail:
      - {name: stripes, count: stripe_count, of: u32, doc: the width of each stripe}
      - {name: motif, length: print_bytes, doc: what is printed on it}

extensions:
  Batch:
    doc: The batch that a coat came from.
    type: 0x8002
    size: 8
    fields:
      - {name: number, at: 0, type: i64}
    rules:
      - {id: numbered, require: number >= -1, broken_by: {number: -5}}
  Curve:
    doc: How a coat dries.
    type: 0x8003
    size: 2
    fields:
      - {name: point_count, at: 0, type: u8}
      - {name: forced, at: 1, type: bool}
    tail:
      - {name: hours, count: point_count, of: u16, doc: when it was measured}
      - {name: dryness, count: point_count, of: f64, doc: what was measured}
    rules:
      - {id: forced_is_measured, require: "!forced || point_count > 0", broken_by: {forced: true}}

messages:
  Knock:
    doc: Asks whether anyone is in.
    code: 0x00
    family: connection
    from: [client]
    for_connection: true
    tolerates: [body]
    rules:
      - {id: first_lane, require: header.lane < 100, broken_by: {header.lane: 500}}
  KnockAck:
    doc: Says that someone is.
    code: 0x21
    family: connection
    from: [server]
    tail: free
    answers: {message: Knock}
  Dab:
    doc: Shows a little of a coat.
    code: 0x22
    family: data
    from: [server]
    metadata: Brush
    output: true
    rules:
      - {id: operation_set, require: operation_id != 0, broken_by: {operation_id: 0}}
    examples:
      - {operation_id: 1}
  Hang: {doc: Hangs paper., code: 0x23, family: data, from: [client], metadata: Roll}
  Quote: {doc: Shares a struct with a more tolerant message., code: 0x0f, family: data, from: [server], metadata: Receipt}
  Bill: {doc: Shares it too., code: 0x13, family: data, from: [server], metadata: Receipt}
