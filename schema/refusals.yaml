# yaml-language-server: $schema=./nnrp.schema.json

# The drop reasons, from the protocol's private range, by which a tensor handler of this SDK says what is wrong
# with a request. They are no part of NNRP.

constants:
  DropInvalidBody: {value: 0xbf00, doc: "This SDK's drop reason for a body that breaks its layout's rules."}
  DropBareBody: {value: 0xbf01, doc: "This SDK's drop reason for a body that has no structure."}
  DropNotInBody: {value: 0xbf02, doc: "This SDK's drop reason for a body that lacks something, such as a tensor."}
  DropUnknownExtension: {value: 0xbf03, doc: "This SDK's drop reason for a critical extension that the handler does not know."}
  DropDTypeMismatch: {value: 0xbf04, doc: "This SDK's drop reason for a tensor of the wrong type."}
  DropShape: {value: 0xbf05, doc: "This SDK's drop reason for a tensor of the wrong shape."}
  DropSizeMismatch: {value: 0xbf06, doc: "This SDK's drop reason for a tensor whose data does not fit its shape."}
