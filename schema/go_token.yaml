# yaml-language-server: $schema=./nnrp.schema.json

# What a Go server puts in its resume tokens. It is no part of NNRP, to which a token is opaque.

structs:
  GoTokenPrefix:
    doc: Starts the resume token of a Go server, so that a client with a stored ticket can ask again for what its session had. It is this SDK's own, and no part of NNRP.
    size: 7
    fields:
      - {name: mark, at: 0, type: u32, doc: "GoPeerMark, by which the token differs from any other server's."}
      - {name: max_in_flight_operations, at: 4, type: u16, doc: As in the open.}
      - {name: priority_class, at: 6, type: SessionPriorityClass, doc: As in the open.}
