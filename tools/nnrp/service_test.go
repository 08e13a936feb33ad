package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHowLongADrainLasts(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		answerEnds, secondSignal time.Duration
		stuck                    bool // a cut does not end it
		took                     time.Duration
		cut                      bool
		err                      error
	}{
		"an answer that ends in time":   {answerEnds: 24 * time.Second, secondSignal: never, took: 24 * time.Second},
		"one that does not":             {answerEnds: never, secondSignal: never, took: 25 * time.Second, cut: true},
		"a caller that reads nothing":   {answerEnds: never, secondSignal: never, stuck: true, took: 26 * time.Second, cut: true},
		"a second signal":               {answerEnds: never, secondSignal: time.Second / 2, took: time.Second / 2, cut: true, err: errInterrupted},
		"one signal that is sent twice": {answerEnds: 9 * time.Second, secondSignal: time.Millisecond, took: 9 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, _ := (&app{}).newGateway()
				g.log = slog.New(slog.DiscardHandler)
				stop, ended := make(chan os.Signal, 1), make(chan struct{})
				defer time.AfterFunc(c.secondSignal, func() { stop <- os.Interrupt }).Stop()
				wasCut, began := false, time.Now()
				err := g.drain(running{
					shutdown: func(ctx context.Context) error {
						select {
						case <-time.After(c.answerEnds):
						case <-ended:
						case <-ctx.Done():
						}
						return ctx.Err()
					},
					cut: func() {
						wasCut = true
						if !c.stuck {
							close(ended)
						}
					},
				}, stop)
				assert.Equal(t, []any{c.took, c.cut, c.err}, []any{time.Since(began), wasCut, err})
			})
		})
	}
}

func TestHealthLogsEachOutageOnceAndShowsNoCause(t *testing.T) {
	var log strings.Builder
	var cause error
	s := &service{log: slog.New(slog.NewTextHandler(&log, nil))}
	health := s.healthHandler(func(context.Context) error { return cause })
	for _, step := range []struct {
		cause  error
		status int
	}{{nil, 200}, {errors.New("gpu-1"), 503}, {errors.New("gpu-1"), 503}, {nil, 200}, {errors.New("gpu-1"), 503}} {
		cause = step.cause
		answer := httptest.NewRecorder()
		health.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/health", nil))
		assert.Equal(t, step.status, answer.Code)
		assert.NotContains(t, answer.Body.String(), "gpu-1")
	}
	assert.Equal(t, 2, strings.Count(log.String(), "gpu-1"))
}
