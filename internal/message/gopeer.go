package message

// GoServerTag is the opaque session tag by which a client knows a Go server.
const GoServerTag = 0x676f_6e6e_7270_0001
