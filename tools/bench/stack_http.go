package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
)

// Over HTTP a request is the body of a POST. Tokens and the result have known sizes, so they need no framing.

func serveHTTP(j job) (string, error) {
	e := startEngine(j.Workload)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := j.readHTTP(r.Body, int(r.ContentLength))
		defer j.release(request)
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil // neither is written, nor guessed
		w.Header().Set("Content-Length", strconv.Itoa(j.Workload.Partials*tokenSize+j.Workload.Result))
		var result []byte
		if err == nil {
			result, err = e.generate(r.Context(), len(request), func(token []byte) error {
				_, err := w.Write(token)
				w.(http.Flusher).Flush()
				return err
			})
		}
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write(result) // the client reports an answer that is cut short
	})
	return j.listen((&http.Server{Handler: handler}).Serve)
}

func (j job) readHTTP(body io.Reader, size int) ([]byte, error) {
	message := j.newMessage(size)
	_, err := io.ReadFull(body, message)
	return message, err
}

func dialHTTP(_ context.Context, j job) (link, error) {
	transport := &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return j.dial(ctx) },
		DisableCompression: true,
	}
	call := func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/", bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		left := j.Workload.Partials
		return receiveAll(left, func() ([]byte, error) {
			left--
			if left >= 0 {
				return j.readHTTP(response.Body, tokenSize)
			}
			return j.readHTTP(response.Body, j.Workload.Result)
		}, partial)
	}
	return link{call: call, release: j.release, close: func() error { transport.CloseIdleConnections(); return nil }}, nil
}
