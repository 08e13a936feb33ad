package openai_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// pipeListener accepts the in-memory connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }
func (l pipeListener) Close() error   { close(l); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// overEachHTTP starts a streamed chat with a model, in fake time, and has read take the answer.
func overEachHTTP(t *testing.T, model func(*openai.Writer) error, read func(t *testing.T, answer io.Reader, modelEnded <-chan error)) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var protocols http.Protocols
			protocols.SetHTTP1(!http2)
			protocols.SetUnencryptedHTTP2(http2)
			ended, listener := make(chan error, 1), make(pipeListener)
			server := &http.Server{Protocols: &protocols, Handler: gatewayOf(modelInGo(t, func(w *openai.Writer) error {
				err := model(w)
				ended <- err
				return err
			}))}
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client := http.Client{Transport: &http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
				ours, theirs := net.Pipe()
				listener <- theirs
				return ours, nil
			}}}
			response, err := client.Post("http://gateway/v1/chat/completions", "application/json", strings.NewReader(streamedQuestion))
			require.NoError(t, err)
			defer response.Body.Close()
			read(t, response.Body, ended)
		})
	}
}

func TestGatewayWaitsForASilentModel(t *testing.T) {
	overEachHTTP(t, func(w *openai.Writer) error {
		_ = w.Text("a")
		time.Sleep(5 * time.Minute)
		return w.Text("b")
	}, func(t *testing.T, answer io.Reader, _ <-chan error) {
		all, err := io.ReadAll(answer)
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(string(all), events(done)))
	})
}

func TestGatewayCancelsAnAnswerThatIsNotRead(t *testing.T) {
	overEachHTTP(t, func(w *openai.Writer) (err error) {
		for i := 0; i < 200 && err == nil; i++ {
			err = w.Text(strings.Repeat("a", 64<<10))
			time.Sleep(time.Second)
		}
		return err
	}, func(t *testing.T, _ io.Reader, modelEnded <-chan error) {
		assert.ErrorIs(t, <-modelEnded, nnrp.ErrCancelled)
	})
}
