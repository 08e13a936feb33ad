package websocket

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/gobwas/ws"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Handler serves NNRP on the WebSocket requests that an HTTP server gives it. Browsers may connect
// from pages of the request's own host, and from origins, which are as [Carrier.Origins].
// The values of the request's context, such as those that middleware added, reach every NNRP handler.
//
// [http.Server.Shutdown] leaves these connections alone: end them with [nnrp.Server.Shutdown].
func Handler(server *nnrp.Server, origins ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status, err := checkRequest(r, origins, w.Header()); err != nil {
			http.Error(w, err.Error(), status)
			return
		}
		socket, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, "The HTTP server cannot hand this connection over: "+err.Error(), http.StatusNotImplemented)
			return
		}
		conn := mountedConn{accept(socket, buffered.Reader, r, w.Header()), r.Context()}
		_ = server.ServeConn(conn) // the server logs a peer's faults
	})
}

// mountedConn is a connection that came through Handler.
type mountedConn struct {
	*conn
	values context.Context
}

// BaseContext has the values of the HTTP request. The NNRP server passes them on to its handlers.
func (c mountedConn) BaseContext() context.Context { return c.values }

// checkRequest holds r to RFC 6455, section 4.2.1, and to the allowed origins. For a request that
// fails, it returns the HTTP status and adds to answer the headers that go with it.
func checkRequest(r *http.Request, origins []string, answer http.Header) (status int, err error) {
	const nonceBytes = 16
	nonce, err := base64.StdEncoding.DecodeString(r.Header.Get(keyHeader))
	switch {
	case !r.ProtoAtLeast(1, 1) || !hasUpgrade(r.Header):
		setUpgrade(answer)
		return http.StatusUpgradeRequired, violation("the request is not an HTTP/1.1 upgrade to WebSocket")
	case r.Method != http.MethodGet:
		answer.Set("Allow", http.MethodGet)
		return http.StatusMethodNotAllowed, violation("a WebSocket upgrade must be a GET")
	case r.Header.Get(versionHeader) != version:
		answer.Set(versionHeader, version)
		return http.StatusBadRequest, violation("the request's " + versionHeader + " is not " + version)
	case err != nil || len(nonce) != nonceBytes || len(r.Header.Values(keyHeader)) > 1:
		return http.StatusBadRequest, violation("the request needs one " + keyHeader + ", of 16 bytes in base64")
	}
	return http.StatusForbidden, checkOrigin(r, origins)
}

// checkOrigin keeps a foreign web page from using its visitor's access to the server.
func checkOrigin(r *http.Request, patterns []string) error {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil // not a browser
	}
	page, err := url.Parse(origin)
	if err != nil {
		return violation(fmt.Sprintf("the origin %.200q is not a URL", origin))
	}
	if page.Host != "" && strings.EqualFold(page.Host, r.Host) {
		return nil
	}
	for _, pattern := range patterns {
		name := page.Host
		if strings.Contains(pattern, "://") {
			name = page.Scheme + "://" + name
		}
		if allowed, err := path.Match(strings.ToLower(pattern), strings.ToLower(name)); allowed {
			return nil
		} else if err != nil {
			return violation(fmt.Sprintf("the origin %.200q is not allowed, and the server's pattern %q is malformed", origin, pattern))
		}
	}
	return violation(fmt.Sprintf("the origin %.200q is not allowed", origin))
}

// accept grants a request that passed checkRequest. The answer keeps the headers that it has already.
func accept(socket net.Conn, readAhead *bufio.Reader, r *http.Request, answer http.Header) *conn {
	setUpgrade(answer)
	answer.Set(acceptHeader, acceptKey(r.Header.Get(keyHeader)))
	_, _ = socket.Write(responseHead(http.StatusSwitchingProtocols, answer)) // the first read meets the same failure
	c := newConn(socket, readAhead, ws.StateServerSide)
	if r.TLS != nil {
		c.tls = *r.TLS
	}
	return c
}

func responseHead(status int, header http.Header) []byte {
	head := bytes.NewBufferString(fmt.Sprintf("HTTP/1.1 %d %s\r\n", status, http.StatusText(status)))
	_ = header.Write(head)
	return append(head.Bytes(), "\r\n"...)
}
