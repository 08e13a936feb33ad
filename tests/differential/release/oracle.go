// Package release runs the oracle of native/oracle, which describes one release of the authors' crates and
// answers for its parsers. It imports no generated code, so tools/upstream builds in the middle of a revision.
package release

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// PacketSubject asks the oracle about a whole packet, after a byte that names its metadata's struct.
// A struct is named by its place in the description.
const PacketSubject = 0xff

// NoStruct is that byte for a message without metadata.
const NoStruct = 0xff

// The first byte of an answer, unless it is a plain refusal.
const (
	accepted        = 1
	refusedReserved = 2
)

var le = binary.LittleEndian

// Oracle is a running nnrp-oracle. Its main.rs describes what passes through the pipes.
type Oracle struct {
	cmd       *exec.Cmd
	questions io.WriteCloser
	answers   *bufio.Reader

	Core, FFI Crate
}

// Verdict is one side's answer: the field values of accepted bytes, or why they were refused.
type Verdict struct {
	Accepted bool
	Values   []uint64
	Reason   string
	reserved bool // refused for a bit that must always be zero
}

// Start runs the oracle program at path.
func Start(path string) (*Oracle, error) {
	cmd := exec.Command(path)
	cmd.Stderr = os.Stderr
	questions, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the oracle, which `make native` builds: %w", err)
	}
	o := &Oracle{cmd: cmd, questions: questions, answers: bufio.NewReaderSize(answers, 1<<16)}
	if err := o.readDescription(); err != nil {
		o.Close()
		return nil, fmt.Errorf("read the oracle's description: %w", err)
	}
	return o, nil
}

// Close ends the program.
func (o *Oracle) Close() error {
	o.questions.Close()
	return o.cmd.Wait()
}

// Judge returns nnrp-core's verdict on each case. The subject is a byte, and whatever goes before each case.
func (o *Oracle) Judge(subject []byte, cases [][]byte) ([]Verdict, error) {
	var batch []byte
	for _, data := range cases {
		batch = le.AppendUint16(append(batch, subject[0]), uint16(len(subject)-1+len(data)))
		batch = append(append(batch, subject[1:]...), data...)
	}
	// The answers overflow their pipe long before the last question is written.
	written := make(chan error, 1)
	go func() {
		_, err := o.questions.Write(batch)
		written <- err
	}()
	verdicts := make([]Verdict, len(cases))
	for i := range verdicts {
		if err := o.read(&verdicts[i]); err != nil {
			return nil, fmt.Errorf("the oracle gave no answer to %x: %w", cases[i], err)
		}
	}
	return verdicts, <-written
}

func (o *Oracle) read(v *Verdict) error {
	var head [3]byte
	if _, err := io.ReadFull(o.answers, head[:]); err != nil {
		return err
	}
	answer := make([]byte, le.Uint16(head[1:]))
	if _, err := io.ReadFull(o.answers, answer); err != nil {
		return err
	}
	v.Accepted = head[0] == accepted
	if !v.Accepted {
		v.Reason, v.reserved = string(answer), head[0] == refusedReserved
		return nil
	}
	v.Values = make([]uint64, len(answer)/8)
	_, err := binary.Decode(answer, le, v.Values)
	return err
}
