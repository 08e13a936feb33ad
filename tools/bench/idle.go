package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func idleTable() *table {
	work := workload{Name: "idle", Kind: idling, InFlight: 10_000, Connections: 1000}
	return &table{title: "10,000 idle sessions on 1,000 connections", once: true, rows: []row{duel("tcp", work, "go")}, print: printIdle}
}

// holdIdle opens the sessions, says so, and checks at the end that all of them still work.
func holdIdle(ctx context.Context, j job) error {
	var sessions []*nnrp.Session
	for range j.Workload.Connections {
		client, session, err := connect(ctx, j)
		sessions = append(sessions, session)
		for err == nil && len(sessions)%(j.Workload.InFlight/j.Workload.Connections) != 0 {
			session, err = client.OpenSession(ctx)
			sessions = append(sessions, session)
		}
		if err != nil {
			return err
		}
	}
	err := announceAndWait("open", nil)
	for i := 0; i < len(sessions) && err == nil; i++ {
		_, err = sessions[i].Submit(ctx, nnrp.RawRequest(nil))
	}
	return err
}

// usage is what Linux says that a process has taken.
type usage struct {
	residentBytes int
	cpu           time.Duration
}

func watchIdle(ctx context.Context, client, server *process, span time.Duration) (sample, error) {
	if _, err := client.line(); err != nil {
		return sample{}, err
	}
	clientBefore, err1 := client.usage()
	serverBefore, err2 := server.usage()
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
	clientAfter, err3 := client.usage()
	serverAfter, err4 := server.usage()
	clientAfter.cpu -= clientBefore.cpu
	serverAfter.cpu -= serverBefore.cpu
	measured := sample{client: clientAfter, server: serverAfter}
	measured.Seconds = span.Seconds()
	return measured, errors.Join(err1, err2, err3, err4)
}

func (p *process) usage() (usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return usage{}, err
	}
	// Fields are numbered as in proc_pid_stat(5), where the third follows the name in brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	field := func(number int) int {
		value, _ := strconv.Atoi(string(fields[number-3]))
		return value
	}
	const userTime, systemTime, residentPages, tick = 14, 15, 24, 10 * time.Millisecond
	return usage{field(residentPages) * os.Getpagesize(), time.Duration(field(userTime)+field(systemTime)) * tick}, nil
}

func printIdle(w io.Writer, t *table) {
	c := t.rows[0].cell("go")
	if c == nil {
		return
	}
	s := c.samples[0]
	line := func(name string, u usage) []string {
		resident := float64(u.residentBytes) / (1 << 20)
		return []string{
			name, fmt.Sprintf("%.1f", resident),
			fmt.Sprintf("%v (%.2f%% of a core)", u.cpu, 100*u.cpu.Seconds()/s.Seconds),
		}
	}
	printMarkdown(w, fmt.Sprintf("Over %g s, with CPU time counted in steps of 10 ms:", s.Seconds),
		[][]string{{"Process", "Resident MiB", "CPU time"}, line(clientRole, s.client), line(serverRole, s.server)})
}
