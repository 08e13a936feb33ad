package faults_test

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestAcceptDecidesEachOpenInOrderWhileOthersGoOn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		client, _ := scripted(t, nnrp.WithAccept(func(_ context.Context, session *nnrp.ServerSession) error {
			switch session.Open().RequestedSessionID {
			case 11:
				time.Sleep(time.Second)
				return &nnrp.RefusedError{Code: gen.SessionErrorPriorityRejected, Diagnostic: "not today"}
			case 12:
				return errors.New(secret)
			case 13:
				panic(secret)
			}
			return nil
		}), unlogged).Connect()
		session := open(t, client)
		var errs [4]error
		for i := range errs {
			go func() { _, errs[i] = client.OpenSession(t.Context(), nnrp.WithSessionID(uint32(11+i))) }()
			synctest.Wait()
		}
		assert.Zero(t, timed(func() { requireEcho(t, session, 1) }))
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, "not today", requireRefusal(t, errs[0], gen.SessionErrorPriorityRejected))
		assert.Empty(t, requireRefusal(t, errs[1], gen.SessionErrorAuthFailed))
		assert.Empty(t, requireRefusal(t, errs[2], gen.SessionErrorAuthFailed))
		assert.NoError(t, errs[3])
	})
}

func TestAcceptKnowsTheAddressAndCertificateOfThePeer(t *testing.T) {
	serverCert, clientCert := rustpeer.NewCert(t), rustpeer.NewCert(t)
	serverTLS, clientTLS := serverCert.ServerConfig(), serverCert.ClientConfig()
	serverTLS.ClientAuth, serverTLS.ClientCAs = tls.RequireAndVerifyClientCert, clientCert.ClientConfig().RootCAs
	clientTLS.Certificates = clientCert.ServerConfig().Certificates
	peers := make(chan nnrp.Peer, 1)
	address := listen(t, script.Handler, anyTLSPort, nnrp.WithTLS(serverTLS), nnrp.WithAccept(func(_ context.Context, s *nnrp.ServerSession) error {
		peers <- s.Peer()
		return nil
	}))
	open(t, dial(t, address, nnrp.WithTLS(clientTLS)))
	peer := <-peers
	assert.Equal(t, gen.TransportTCP, peer.Transport)
	assert.True(t, peer.Addr.(*net.TCPAddr).IP.IsLoopback())
	assert.Equal(t, clientCert.DER, peer.TLS.VerifiedChains[0][0].Raw)
}

func TestListenersBindAllOrNoneAndShareTheirSessions(t *testing.T) {
	server := nnrp.NewServer(script.Handler)
	defer server.Close()
	socket := rustpeer.IPC.ListenLocator(t)
	_, err := server.Listen(socket, listen(t, script.Handler, anyPort))
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	require.NoFileExists(t, strings.TrimPrefix(socket, "unix://"))

	bound, err := server.Listen(socket, anyPort)
	require.NoError(t, err)
	first := dial(t, bound[0])
	ticket, _ := open(t, first, nnrp.WithResume(true)).Ticket()
	require.NoError(t, first.Detach())
	resumed, err := dial(t, bound[1]).ResumeSession(t.Context(), ticket)
	require.NoError(t, err)
	requireEcho(t, resumed, 1)

	require.NoError(t, server.Close())
	_, err = server.Listen(anyPort)
	assert.ErrorIs(t, err, nnrp.ErrServerClosed)
}

func TestAUnixSocketIsPrivateAndReplacesOnlyADeadOne(t *testing.T) {
	address := rustpeer.IPC.ListenLocator(t)
	path := strings.TrimPrefix(address, "unix://")
	refused := func(want error) {
		t.Helper()
		_, err := nnrp.NewServer(script.Handler).Listen(address)
		require.ErrorIs(t, err, want)
	}
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	refused(fs.ErrExist)
	require.NoError(t, os.Rename(path, path+".kept"))
	require.NoError(t, os.Symlink(path+".kept", path))
	refused(fs.ErrExist)
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "precious", string(kept))
	require.NoError(t, os.Remove(path))

	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	refused(syscall.EADDRINUSE)
	other.SetUnlinkOnClose(false)
	require.NoError(t, other.Close())

	requireEcho(t, open(t, dial(t, listen(t, script.Handler, address))), 1)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode().Perm())
}

func TestShutdownFinishesWhatWasAcceptedAndSendsNothingNew(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := scripted(t)
		session, link := server.Session()
		link.ToClient.Delay(time.Millisecond)
		start(t, session, say("deaf 20s"))
		synctest.Wait()
		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(t.Context()) }()
		time.Sleep(time.Second)

		_, err := session.Submit(t.Context(), say("too late"))
		require.ErrorIs(t, err, nnrp.ErrNotSent)
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "deaf 20s", string(result.Body()))
		assert.NoError(t, <-stopped)
	})
}

func TestShutdownTellsAClientThatIgnoresThePauseToRetry(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := serve(t, waitForEnd)
		peer := server.ScriptClient()
		peer.Submit(1, nil)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(ctx) }()
		peer.Expect(gen.MessageFlowUpdate)
		time.Sleep(time.Second)

		peer.Submit(2, nil)
		assert.NotZero(t, metadata[gen.ResultDropReasonMetadata](t, peer.Expect(gen.MessageResultDropReason)).Flags&gen.DropRetryable)
		inject(t, peer, encoded(t, openPacket(t, 0)))
		assert.Contains(t, string(peer.Expect(gen.MessageSessionOpenAck).Body), "shutting down")
		assert.Equal(t, 4*time.Second, timed(func() { assert.ErrorIs(t, <-stopped, context.DeadlineExceeded) }))
	})
}

func TestACloseThatDrainsWaitsForOperationsOrItsTimeout(t *testing.T) {
	for command, wait := range map[string]time.Duration{"deaf 1s": time.Second, "hold": 3 * time.Second} {
		bubble(t, func(t *testing.T) {
			peer := scripted(t).ScriptClient()
			peer.Submit(1, []byte(command))
			peer.Expect(gen.MessagePartialResult)
			peer.Send(gen.Header{Type: gen.MessageSessionClose, SessionID: peer.SessionID}, gen.SessionCloseMetadata{DrainTimeoutMs: 3000})
			assert.Equal(t, wait, timed(func() {
				if command != "hold" {
					peer.Expect(gen.MessagePartialResult)
					peer.Expect(gen.MessageResultPush)
				}
				peer.Expect(gen.MessageSessionCloseAck)
			}))
		})
	}
}

func TestATicketWorksOnceAndIsNeverLogged(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log record
		server := scripted(t, log.option(), nnrp.WithObserver(nnrp.Observer{Frame: func(_ bool, p nnrp.Packet) { fmt.Fprintf(&log, "%x\n", p.Body) }}))
		old, _ := server.Session(nnrp.WithSessionDefaults(nnrp.WithResume(true)))
		ticket, _ := old.Ticket()
		second, _ := server.Connect()
		third, _ := server.Connect()

		data, err := ticket.MarshalBinary()
		require.NoError(t, err)
		data[len(data)-1] ^= 1
		forged, err := nnrp.ParseTicket(data)
		require.NoError(t, err)
		_, err = second.ResumeSession(t.Context(), forged)
		requireRefusal(t, err, gen.SessionErrorResumeRejected)
		requireEcho(t, old, 1)

		resumed, err := second.ResumeSession(t.Context(), ticket)
		require.NoError(t, err)
		assert.Equal(t, old.ID(), resumed.ID())
		<-old.Done()
		assert.ErrorContains(t, old.Err(), "resumed on another connection")
		_, err = third.ResumeSession(t.Context(), ticket)
		requireRefusal(t, err, gen.SessionErrorResumeRejected)

		next, _ := resumed.Ticket()
		require.NoError(t, resumed.Close())
		_, err = third.ResumeSession(t.Context(), next)
		requireRefusal(t, err, gen.SessionErrorResumeRejected)
		for _, token := range [][]byte{ticket.ResumeToken(), next.ResumeToken()} {
			require.Len(t, token, 24)
			assert.NotContains(t, log.String(), hex.EncodeToString(token))
		}
		assert.NotEqual(t, ticket.ResumeToken(), next.ResumeToken())
	})
}
