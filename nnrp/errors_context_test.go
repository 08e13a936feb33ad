package nnrp_test

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

type callersError struct{ error }

func (e *callersError) Unwrap() error { return e.error }

// endedWith runs a request until the server has it, and then ends its context with cause.
func endedWith(t *testing.T, cause error, check func(err error)) {
	synctest.Test(t, func(t *testing.T) {
		server := nnrptest.NewServer(t, worksFor(time.Hour))
		client, _ := server.Connect()
		session, err := client.OpenSession(t.Context())
		require.NoError(t, err)
		pool, err := nnrp.NewPool([]string{nnrptest.Endpoint}, nnrp.WithClientOptions(nnrp.WithProviders(nnrptest.Provider(server.Accept))))
		require.NoError(t, err)
		defer pool.Close()
		later := func() context.Context {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Second, func() { cancel(cause) })
			return ctx
		}
		for _, caller := range []nnrp.Caller{session, pool} {
			result, err := caller.Submit(later(), rawText("work"))
			check(err)
			check(result.Err())
			for _, err = range caller.Stream(later(), rawText("work")) {
				continue
			}
			check(err)
		}
		_, err = session.NextEvent(later())
		for err == nil { // a late drop reason
			_, err = session.NextEvent(later())
		}
		check(err)
	})
}

func TestAContextsCauseSaysNothingOfTheCall(t *testing.T) {
	verdicts := []error{
		nnrp.ErrNotSent, nnrp.ErrLinkLost, nnrp.ErrClosed, nnrp.ErrLimit, nnrp.ErrBusy, nnrp.ErrExpired, nnrp.ErrCancelled, nnrp.ErrSuperseded,
		nnrp.ErrUnreachable, openai.ErrNoCompletion, context.DeadlineExceeded, net.ErrClosed, errors.ErrUnsupported,
	}
	typed := []error{
		&nnrp.DropError{Reason: gen.DropDeadlineExpired, Retryable: true}, &nnrp.RefusedError{}, &nnrp.PeerError{}, &nnrp.RouteError{},
		&gen.ValidationError{}, &openai.Error{},
	}
	for _, cause := range slices.Concat(verdicts, typed) {
		endedWith(t, cause, func(err error) {
			require.ErrorIs(t, err, context.Canceled)
			assert.ErrorContains(t, err, cause.Error())
			for _, verdict := range verdicts {
				assert.NotErrorIs(t, err, verdict)
			}
			assert.NotErrorAs(t, err, new(*nnrp.DropError))
			assert.NotErrorAs(t, err, new(*nnrp.RefusedError))
			assert.NotErrorAs(t, err, new(*nnrp.PeerError))
			assert.NotErrorAs(t, err, new(*nnrp.RouteError))
			assert.NotErrorAs(t, err, new(*gen.ValidationError))
			assert.NotErrorAs(t, err, new(*openai.Error))
		})
	}
}

func TestTheCallersOwnCauseStaysFindable(t *testing.T) {
	errGaveUp := errors.New("gave up")
	cause := &callersError{fmt.Errorf("%w: %w", errGaveUp, nnrp.ErrNotSent)}
	endedWith(t, cause, func(err error) {
		assert.ErrorIs(t, err, cause)
		assert.ErrorIs(t, err, errGaveUp)
		found, _ := errors.AsType[*callersError](err)
		assert.Same(t, cause, found)
		assert.NotErrorIs(t, err, nnrp.ErrNotSent)
	})
}

func TestEveryExportedErrorIsAVerdict(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var declared, added []string
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ValueSpec:
				if name := node.Names[0].Name; strings.HasPrefix(name, "Err") {
					declared = append(declared, name)
				}
			case *ast.CallExpr:
				if called, ok := node.Fun.(*ast.SelectorExpr); ok && called.Sel.Name == "AddVerdicts" {
					for _, arg := range node.Args {
						added = append(added, fmt.Sprint(arg))
					}
				}
			}
		}
	}
	require.Contains(t, declared, "ErrNotSent")
	assert.ElementsMatch(t, declared, added, "give each to driver.AddVerdicts, in errors_context.go")
}

func TestALocalTimerDoesNotBlameTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _ := nnrptest.ScriptServer(t, nnrp.WithDefaultDeadline(time.Second))
		_, err := nnrp.Call(t.Context(), session, rawText("unanswered"))
		require.ErrorIs(t, err, nnrp.ErrExpired)
		assert.NotContains(t, err.Error(), "server")
	})
}
