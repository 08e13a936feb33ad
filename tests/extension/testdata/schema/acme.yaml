imports: [nnrp]

extensions:
  Routing:
    doc: Tells a gateway where a request may run.
    type: 0x8001
    critical: true
    size: 12
    fields:
      - {name: max_price, at: 0, type: f32, doc: The most that a token may cost.}
      - {name: executor, at: 4, type: ExecutorClass, doc: The kind of worker wanted.}
      - {name: region_bytes, at: 6, type: u16}
      - {name: zone_count, at: 8, type: u32}
    tail:
      - {name: region, length: region_bytes, doc: the name of the region}
      - {name: zones, count: zone_count, of: u16, doc: the zones within it}
    rules:
      - {id: price_set, doc: The price must not be negative., require: max_price >= 0, broken_by: {max_price: -1}}
