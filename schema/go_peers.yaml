# yaml-language-server: $schema=./nnrp.schema.json

# A private extension between a Go client and a Go server. It is no part of NNRP; docs/architecture.md describes it.

constants:
  GoPeerMark: {value: 0x676f6e6e, doc: "The high half of the session tag by which a Go peer makes itself known. It is this SDK's own, and no part of NNRP."}
  GoGrantsCredit: {value: 0x80000000, doc: "The bit of its session tag by which a Go server says that it grants credit for large bodies, takes input for a running operation, and answers a question about its capabilities."}
  DropUnnamed: {value: 0x8000, doc: "The drop reason, from the private range, under which this SDK sends a diagnostic or a retry flag when its handler named no reason."}
  GoRefusal: {value: 0xbf00, doc: "Plus the code of a message, the recovery action, from the private range, of the ERROR_RECOVERABLE by which this SDK refuses that message."}
  GoAsksServer: {value: 0xbf00, doc: "The view id of the CAPABILITY_NEGOTIATION by which a Go client asks for all of a Go server's capabilities, and of its answer."}
  GoAsksClient: {value: 0xbf01, doc: "The view id of the CAPABILITY_NEGOTIATION by which a Go server asks for all of a Go client's capabilities, and of its answer."}
  GoInput: {value: 0xbf02, doc: "The view id of the messages that carry input to a running operation, and of the credit for it."}
  GoInputOverhead: {value: 64, doc: "What a piece of such input counts for in that credit, beside its bytes."}
