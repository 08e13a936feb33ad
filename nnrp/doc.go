// Package nnrp is a client and a server for NNRP/1 Preview4, a binary protocol for long-lived
// AI inference sessions.
//
// A client calls [Connect], opens a [Session], and sends requests with [Session.Submit] or
// [Session.Stream]; a [Pool] does the same over a fleet of servers. A [Server]
// runs a [Handler] for each [Operation], in the manner of net/http.
//
// TCP, TLS, Unix sockets and named pipes are built in. The packages nnrp/quic and nnrp/websocket
// add their carriers, and ffi puts the protocol authors' Rust runtime under the same Session.
//
// Every method is safe for concurrent use. Bytes handed to the caller are the caller's. Bytes
// given to a call may be reused once it returns.
package nnrp
