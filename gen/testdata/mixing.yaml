# With the files in small, this uses every part of the schema language but the ABI and imports.
enums:
  Verdict:
    doc: A verdict.
    type: u8
    values: {mixed: 0, curdled: 1, spilled: {value: 5, doc: It is on the floor., deprecated: Use curdled.}}

structs:
  Pigment:
    doc: One pigment.
    size: 8
    fields:
      - {name: share, at: 0, type: f32}
      - {name: hue, at: 4, type: Color}
      - {name: opaque, at: 6, type: bool, stored: u16}
    rules:
      - {id: share_in_range, require: share >= 0 && share <= 1.0, broken_by: {share: 1.5}}

  Recipe:
    doc: Asks for a mix.
    size: 64
    fields:
      - {name: shop, at: 0, type: u16}
      - {name: tin, at: 2, type: u32}
      - {name: who, at: 6, type: RuntimeRole, is: sender}
      - {name: pigment_count, at: 7, type: u8}
      - {name: turn, at: 8, type: u64, is: sequence}
      - {name: litres, at: 16, type: f64}
      - {name: digest, at: 24, type: bytes, size: 20}
      - {name: label_bytes, at: 44, type: u16}
      - {name: step_count, at: 46, type: u16}
      - {name: row, at: 48, type: u16, mask: 0xff, deprecated: Lanes are chosen by the shop.}
      - {at: 50, reserved: 14}
    tail:
      - {name: label, length: label_bytes, doc: the label}
      - {name: pigments, count: pigment_count, of: Pigment, doc: what goes in}
      - {name: speeds, count: step_count, of: f32, doc: how fast each step stirs}
      - {name: turns, count: step_count, of: i16, doc: how far each step stirs}
    examples:
      - {digest: 1, litres: 2.5}
    rules:
      - {id: digest_set, require: digest != 0, broken_by: {digest: 0}}
      - {id: not_negative, require: "!(litres < -0.5)", broken_by: {litres: -.inf}}

  Receipt:
    doc: Answers a recipe.
    size: 8
    fields:
      - {name: tin, at: 0, type: u32}
      - {name: shop, at: 4, type: u16}
      - {name: verdict, at: 6, type: Verdict}
      - {name: waste, at: 7, type: i8}

  Coat:
    doc: Describes a finished coat.
    size: 20
    fields:
      - {name: turn, at: 0, type: u64, is: sequence}
      - {name: operation_id, at: 8, type: u64, is: operation}
      - {name: sheen_count, at: 16, type: u16, is: capability_count}
      - {name: sheen_bytes, at: 18, type: u16}
    tail:
      - {name: sheens, length: sheen_bytes, doc: the sheens}

keys:
  TinKey: {doc: A tin., fields: {shop: shop, number: tin}}

extensions:
  Swatch:
    doc: A sample of the mix.
    type: 0x8001
    critical: true
    size: 8
    fields:
      - {name: gloss, at: 0, type: f32}
      - {name: pigment_count, at: 4, type: u16}
      - {name: name_bytes, at: 6, type: u8}
      - {name: finish, at: 7, type: Finish}
    tail:
      - {name: name, length: name_bytes, doc: its name}
      - {name: pigments, count: pigment_count, of: Pigment, doc: what went in}

messages:
  Mix:
    doc: Asks for a mix.
    code: 0x10
    family: control
    from: [client]
    metadata: Recipe
    header: {lane: shop}
    go_only: true
    methods: {session: Mix}
  MixAck:
    doc: Answers a request for a mix.
    code: 0x11
    family: control
    from: [server]
    metadata: Receipt
    tail: free
    tolerates: [longer_metadata]
    answers:
      message: Mix
      by: TinKey
      refusal: {when: verdict != VerdictMixed || waste < -3, error: ErrSpoiled, doc: The mix is spoiled., shows: [tin]}
    methods: {server_session: SendMixAck}
  Coated:
    doc: Ends an operation with a coat.
    code: 0x12
    family: data
    from: [server]
    metadata: Coat
    capabilities: true
    terminal: success
    deprecated: Paint again instead.
    methods: {operation: SendCoated}
