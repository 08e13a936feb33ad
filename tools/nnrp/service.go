package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	// defaultGrace, with lastWords, fits in the 30 s that Kubernetes gives a pod.
	defaultGrace = 25 * time.Second
	// lastWords is how long the errors of the answers that were cut get to reach their callers.
	lastWords = time.Second
	// signalEcho is the time in which two signals count as one. timeout(1) and other wrappers pass
	// a signal on both to their child and to its process group.
	signalEcho = 100 * time.Millisecond
	// quietDrain is how long a drain may take before the log says why the process is still there.
	quietDrain = time.Second

	cutMessage = "the server shut down before the answer was finished"
)

// service is what serve and gateway share: a log, a health check, files that are read again, and
// an orderly end.
type service struct {
	*app
	grace        time.Duration
	logLevel     slog.Level
	healthListen string

	log      *slog.Logger
	draining atomic.Bool
}

func (s *service) registerService(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&s.grace, "grace", defaultGrace, "how long running answers get after Ctrl-C or SIGTERM")
	flags.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "log only from this `level` up: debug, info, warn or error")
	flags.StringVar(&s.healthListen, "health-listen", "", "answer GET /health over plain HTTP on this `HOST:PORT`, also while draining")
}

// serviceAction is action for a command that handles signals itself.
func (s *service) serviceAction(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s.started = true
		if s.grace < 0 {
			return usagef("--grace cannot be negative")
		}
		if _, isValid := hostOf(s.healthListen); s.healthListen != "" && !isValid {
			return usagef("--health-listen must be HOST:PORT, such as :8434")
		}
		s.log = s.newLog(s.logLevel)
		return run(cmd.Context(), args)
	}
}

// hostOf returns the host of a HOST:PORT.
func hostOf(address string) (host string, isValid bool) {
	host, _, err := net.SplitHostPort(address)
	return host, err == nil && !strings.Contains(address, "/")
}

// running is a server that has begun to listen.
type running struct {
	field     string   // the addresses' key in JSON
	addresses []string // as they are bound
	settings  settings
	// ready returns nil if a request would be answered.
	ready func(context.Context) error
	// wait returns once the server has stopped listening, and says why.
	wait func() error
	// shutdown stops listening, and waits for the running answers or the end of its context.
	shutdown func(context.Context) error
	// cut makes the running answers end with an error.
	cut func()
}

// operate runs a server until a signal comes, ctx ends or it fails, and then drains it.
func (s *service) operate(ctx context.Context, server running) error {
	// Signals are caught before the address is printed, since a script may send one as soon as it is.
	stop, reload := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(stop)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	signal.Ignore(syscall.SIGPIPE) // or the server would end with whatever reads its log

	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watcher.Go(func() { server.settings.watch(watching, s.log, reload) })

	if s.healthListen != "" {
		health, err := s.serveHealth(server.ready)
		if err != nil {
			return err
		}
		defer health.Close()
	}
	for _, address := range server.addresses {
		if err := s.announce(server.field, address); err != nil {
			return err
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- server.wait() }()
	var err error
	select {
	case <-stop:
	case <-ctx.Done():
	case err = <-failed:
	}
	return errors.Join(err, s.drain(server, stop))
}

// announce prints where a server listens.
func (a *app) announce(field, address string) error {
	if a.json {
		return writeJSON(a.stdout, map[string]string{field: address})
	}
	_, err := fmt.Fprintln(a.stdout, address)
	return err
}

// drain lets the running answers finish, and cuts those that outlast the grace or a second signal.
func (s *service) drain(server running, stop <-chan os.Signal) (err error) {
	s.draining.Store(true)
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		if err := server.shutdown(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("the shutdown was not clean", "error", err)
		}
	}()

	began := time.Now()
	graceOver, slow := time.After(s.grace), time.After(quietDrain)
	for waiting := true; waiting; {
		select {
		case <-drained:
			return nil
		case <-slow:
			s.log.Info("waiting for the running answers; a second signal cuts them", "grace", s.grace.String())
		case <-graceOver:
			waiting = false
		case <-stop:
			if time.Since(began) > signalEcho {
				waiting, err = false, errInterrupted
			}
		}
	}
	s.log.Warn("cutting the answers that still run", "after", time.Since(began).Round(time.Millisecond).String())
	server.cut()
	defer time.AfterFunc(lastWords, giveUp).Stop()
	<-drained
	return err
}
