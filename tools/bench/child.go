package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

// jobVariable is the environment variable that makes this program one end of a measurement.
const jobVariable = "NNRP_BENCH_JOB"

const (
	clientRole = "client"
	serverRole = "server"
)

// job is what one process is to do.
type job struct {
	Role, Stack      string
	Carrier, Address string
	Workload         workload
	Plan             measure.Plan
	Scratch, Profile string
}

func (j job) as(role, stack string) job {
	j.Role, j.Stack = role, stack
	return j
}

// link is a client's connection.
type link struct {
	call      measure.Call
	newCaller func() measure.Call // if set, makes call, which then serves one goroutine
	// lend, if set, replaces call: it shows the result to check, and keeps it.
	lend func(ctx context.Context, body []byte, check func(result []byte) error) error
	// newScene, if set, gives a caller its own link, which keeps body and sends that, and the way to write to it.
	newScene func(body []byte) (link, sceneWriter)
	pipe     measure.Pipe // if set, one goroutine drives the link
	release  func([]byte) // if set, takes each result back
	close    func() error
}

// stack is a way to serve or to dial. A server runs in the background until the process ends.
type stack struct {
	serve func(job) (address string, err error)
	dial  func(context.Context, job) (link, error)
	// oneCallAtATime says that each caller needs a connection of its own.
	oneCallAtATime bool
}

var stacks = map[string]stack{
	"nnrp":              {serve: serveNNRP, dial: dialNNRP},
	"nnrp-events":       {dial: dialEvents},
	"nnrp-reuse":        {serve: serveNNRP, dial: dialNNRP},
	oneThread:           {serve: serveNNRP, dial: dialNNRP},
	"nnrp-deadline":     {dial: withDeadlines(dialNNRP)},
	noTimeout:           {dial: dialNNRP},
	"nnrp-tensor":       {serve: serveNNRP, dial: dialTensors},
	"nnrp-borrow":       {dial: dialBorrowing},
	objectStack:         {serve: serveNNRP, dial: dialObjects},
	attachStack:         {serve: serveNNRP, dial: dialAttached},
	observed:            {serve: serveNNRP, dial: dialNNRP},
	"grpc-engine":       {dial: dialGRPCEngine},
	"grpc-engine-reuse": {dial: dialGRPCEngine},
	"drpc":              {serve: serveDRPC, dial: dialDRPC, oneCallAtATime: true},
	"drpc-reuse":        {serve: serveDRPC, dial: dialDRPC, oneCallAtATime: true},
	"http":              {serve: serveHTTP, dial: dialHTTP, oneCallAtATime: true},
	"http-reuse":        {serve: serveHTTP, dial: dialHTTP, oneCallAtATime: true},
	"nnrp-pool":         {dial: dialPool},
	"grpc":              {serve: serveGRPC, dial: dialGRPCCalls},
	"grpc-stream":       {dial: dialGRPCStream},
	"grpc-reuse":        {serve: serveGRPC, dial: dialGRPCStream},
	"bare":              {serve: serveBare, dial: dialBare},
}

func runChild(text string) error {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return fmt.Errorf("%s: %w", jobVariable, err)
	}
	if j.Stack == oneThread {
		runtime.GOMAXPROCS(1)
	}
	if j.Profile != "" {
		if err := startProfile(j.Profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if j.Role == serverRole {
		return announceAndWait(stacks[j.Stack].serve(j))
	}
	// The links close when the process ends.
	ctx := context.Background()
	if j.Workload.Kind == idling {
		return holdIdle(ctx, j)
	}
	drive, err := j.driver(ctx)
	if err != nil {
		return err
	}
	figures, err := measure.Run(ctx, j.Plan, drive)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}

func announceAndWait(line string, err error) error {
	if err == nil {
		fmt.Println(line)
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	return err
}

func startProfile(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}
