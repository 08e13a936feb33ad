package nnrptest_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echo(t *testing.T, session *nnrp.Session, body []byte) {
	t.Helper()
	result, err := session.Submit(t.Context(), nnrp.RawRequest(body))
	require.NoError(t, err)
	require.True(t, bytes.Equal(body, result.Body()))
}

func TestHandler(t *testing.T) {
	upper := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		return op.Reply(ctx, bytes.ToUpper(op.Body()))
	})
	session := nnrptest.NewSession(t, upper)
	result, err := session.Submit(t.Context(), nnrp.RawRequest([]byte("hello")))
	require.NoError(t, err)
	assert.Equal(t, "HELLO", string(result.Body()))
}

func TestOptionsReachBothEnds(t *testing.T) {
	assert.Equal(t, 2, nnrptest.NewSession(t, script.Handler, nnrp.WithMaxInFlight(2)).Stats().Limit)
	server := nnrptest.NewServer(t, script.Handler, nnrp.WithLimits(nnrp.Limits{MaxInFlight: 3}))
	session, _ := server.Session(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(0)))
	assert.Equal(t, 3, session.Stats().Limit)
}

func TestDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, link := nnrptest.NewServer(t, script.Handler).Session()
		link.ToServer.Delay(time.Second)
		link.ToClient.Delay(2 * time.Second)
		start := time.Now()
		echo(t, session, []byte("hello"))
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestStallLosesTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, link := nnrptest.NewServer(t, script.Handler).Session()
		link.ToClient.StallAfter(10)
		_, err := session.Submit(t.Context(), nnrp.RawRequest([]byte("hello")))
		assert.ErrorIs(t, err, nnrp.ErrStalled)
	})
}

func TestBodiesAboveTheBufferSurviveFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, link := nnrptest.NewServer(t, script.Handler).Session()
		link.ToServer.Fragment(997)
		link.ToClient.Delay(time.Millisecond)
		link.ToClient.DoubleTerminals()
		link.ToServer.StallAfter(300_000)
		time.AfterFunc(time.Second, link.ToServer.Resume)
		echo(t, session, bytes.Repeat([]byte("0123456"), 200_000))
		echo(t, session, []byte("next"))
	})
}

func TestCutAtEveryByte(t *testing.T) {
	const size = gen.HeaderSize + gen.ResultPushMetadataSize + len("hello")
	for at := range size + 1 {
		synctest.Test(t, func(t *testing.T) {
			session, link := nnrptest.NewServer(t, script.Handler).Session()
			link.ToClient.CutAfter(at)
			if at == size {
				echo(t, session, []byte("hello"))
			} else {
				_, err := session.Submit(t.Context(), nnrp.RawRequest([]byte("hello")))
				require.ErrorIs(t, err, nnrp.ErrLinkLost)
			}
			<-session.Done()
			require.ErrorIs(t, session.Err(), nnrptest.ErrCut)
		})
	}
}

func TestLateAndDoubledTerminals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := nnrptest.NewServer(t, script.Handler).ScriptClient()
		client.Link.ToClient.DelayTerminals(time.Second)
		client.Link.ToClient.DoubleTerminals()
		start := time.Now()
		client.Submit(1, []byte("first"))
		synctest.Wait()
		client.Submit(2, []byte("hold"))
		assert.EqualValues(t, 2, client.Expect(gen.MessagePartialResult).Header.FrameID)
		assert.Zero(t, time.Since(start))
		for range 2 {
			assert.Equal(t, "first", string(client.Expect(gen.MessageResultPush).Body))
		}
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestScriptedServer(t *testing.T) {
	session, server := nnrptest.ScriptServer(t)
	_, err := session.SubmitNoWait(t.Context(), nnrp.RawRequest([]byte("question")))
	require.NoError(t, err)

	submit := server.Expect(gen.MessageFrameSubmit)
	server.Partial(submit, []byte("thinking"))
	server.Reply(submit, gen.MessageResultDropReason, gen.ResultDropReasonMetadata{DropReasonCode: gen.DropBackpressure}, nil)

	event, err := session.NextEvent(t.Context())
	require.NoError(t, err)
	partial, _ := event.Partial()
	assert.Equal(t, "thinking", string(partial))
	result, err := session.NextResult(t.Context())
	require.NoError(t, err)
	assert.Equal(t, &nnrp.DropError{Reason: gen.DropBackpressure}, result.Err())
}

func TestScriptedServerKeepsTheLinkAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		time.Sleep(time.Hour)
		_, err := session.SubmitNoWait(t.Context(), nnrp.RawRequest([]byte("question")))
		require.NoError(t, err)
		server.Result(server.Expect(gen.MessageFrameSubmit), []byte("answer"))
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "answer", string(result.Body()))
		require.NoError(t, session.Close())
		_, err = server.Next()
		assert.ErrorContains(t, err, "no packet came")
	})
}

func TestProviderServesEveryDial(t *testing.T) {
	server := nnrptest.NewServer(t, script.Handler)
	dials := 0
	provider := nnrptest.Provider(func(link *nnrptest.Link) {
		dials++
		if dials == 1 {
			link.ToClient.CutAfter(17) // inside the hello's ack
		}
		server.Accept(link)
	})
	client, err := nnrp.Connect(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(provider))
	require.NoError(t, err)
	defer client.Close()
	assert.Equal(t, 2, dials)
}

func TestLinkIsAConn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		require.NoError(t, link.Client.SetDeadline(time.Now().Add(time.Second)))
		sent := bytes.Repeat([]byte("not NNRP"), 1<<17)
		n, err := link.Client.Write(sent)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, 256<<10, n)
		_, err = link.Client.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)

		link.Client.Close()
		_, err = link.Client.Read(make([]byte, 1))
		require.ErrorIs(t, err, net.ErrClosed)
		link.ToServer.Fragment(3)
		first, _ := link.Server.Read(make([]byte, 100))
		assert.Equal(t, 3, first)
		rest, err := io.ReadAll(link.Server)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent[first:n], rest))
	})
}

func TestReplyWithoutMetadata(t *testing.T) {
	session, server := nnrptest.ScriptServer(t)
	_, err := session.SubmitNoWait(t.Context(), nnrp.RawRequest([]byte("question")))
	require.NoError(t, err)
	server.Reply(server.Expect(gen.MessageFrameSubmit), gen.MessageResultDrop, nil, nil)
	result, err := session.NextResult(t.Context())
	require.NoError(t, err)
	assert.ErrorAs(t, result.Err(), new(*nnrp.DropError))
}
