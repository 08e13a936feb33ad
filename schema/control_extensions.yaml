# yaml-language-server: $schema=./nnrp.schema.json

# The extension blocks of the handshake. The Rust runtime takes none; the specification and the Python SDK have this layout.

constants:
  ControlExtensionAlignment: {value: 8, doc: "Zeros pad each entry of a control extension block to a multiple of this many bytes."}

structs:
  ControlExtensionHeader:
    doc: Starts one entry in the extension block of a hello, an open, or the ack of either. Its payload follows.
    spec: design/v1-preview1 §10.3
    size: 8
    fields:
      - {name: ext_type, at: 0, type: u16, doc: What it is.}
      - {name: ext_flags, at: 2, type: ExtensionFlags, open: true, doc: Its traits.}
      - {name: ext_len, at: 4, type: u32, doc: "Bytes of payload, without the padding."}
