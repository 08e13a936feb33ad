enums:
  SamplingStrategy:
    doc: The way the next token is chosen.
    type: u8
    prefix: Sampling
    values: {greedy: 0, top_k: 1}

structs:
  SamplingMetadata:
    doc: Changes how an operation picks its tokens.
    size: 24
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation.}
      - {name: control_sequence, at: 8, type: u64, is: sequence, doc: Orders the sender's controls.}
      - {name: strategy, at: 16, type: SamplingStrategy, doc: How tokens are chosen.}
      - {at: 17, reserved: 1}
      - {name: top_k, at: 18, type: u16, doc: How many candidates are kept.}
      - {name: stop_bytes, at: 20, type: u32}
    tail:
      - {name: stop, length: stop_bytes, doc: text that ends the output}
    rules:
      - id: top_k_set
        doc: The top_k strategy needs at least one candidate.
        require: strategy != SamplingTopK || top_k != 0
        broken_by: {strategy: top_k}

messages:
  SamplingUpdate:
    doc: Changes how a running operation picks its tokens.
    code: 0x7a
    family: control
    from: [client]
    metadata: SamplingMetadata
    methods: {session: UpdateSampling}
