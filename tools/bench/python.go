package main

import (
	embedded "embed" // embed is a workload
	"path/filepath"
)

//go:embed python/*.py
var pythonFiles embedded.FS

// The ends that are Python programs, by the names of their files.
const (
	pythonClient  = "nnrp_client.py"
	pythonServer  = "nnrp_server.py"
	grpcioServer  = "grpc_server.py"
	grpcAIOServer = "grpc_aio_server.py"
)

func isPython(end string) bool { return filepath.Ext(end) == ".py" }

// pythonProgram is the path of an end, once pythonFiles is copied to the run's folder.
func pythonProgram(j job) string { return filepath.Join(j.Scratch, "python", j.Stack) }
