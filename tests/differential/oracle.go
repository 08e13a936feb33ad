package differential

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// packetSubject asks the oracle about a whole packet. A struct is named by its place in the description.
const packetSubject = 0xff

var le = binary.LittleEndian

// Oracle is a running nnrp-oracle. Its main.rs describes what passes through the pipes.
type Oracle struct {
	cmd       *exec.Cmd
	questions io.WriteCloser
	answers   *bufio.Reader

	structs  []coreStruct
	messages []coreMessage
}

type coreStruct struct {
	name   string
	size   int
	fields []string
}

type coreMessage struct {
	name              string
	code              int
	hasRules, hasTail bool
}

// verdict is one side's answer: the field values of accepted bytes, or why they were refused.
type verdict struct {
	accepted bool
	values   []uint64
	reason   string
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

func (o *Oracle) readDescription() error {
	for {
		line, err := o.answers.ReadString('\n')
		if err != nil || line == "\n" {
			return err
		}
		words := strings.Fields(line)
		if len(words) < 3 {
			return fmt.Errorf("short line %q", line)
		}
		number, err := strconv.Atoi(words[2])
		if err != nil {
			return err
		}
		if name, rest := words[1], words[3:]; words[0] == "struct" {
			o.structs = append(o.structs, coreStruct{name, number, rest})
		} else {
			o.messages = append(o.messages, coreMessage{name, number, slices.Contains(rest, "rules"), slices.Contains(rest, "tail")})
		}
	}
}

// judge returns nnrp-core's verdict on each case.
func (o *Oracle) judge(subject byte, cases [][]byte) ([]verdict, error) {
	var batch []byte
	for _, data := range cases {
		batch = append(le.AppendUint16(append(batch, subject), uint16(len(data))), data...)
	}
	// The answers overflow their pipe long before the last question is written.
	written := make(chan error, 1)
	go func() {
		_, err := o.questions.Write(batch)
		written <- err
	}()
	verdicts := make([]verdict, len(cases))
	for i := range verdicts {
		if err := o.read(&verdicts[i]); err != nil {
			return nil, fmt.Errorf("the oracle gave no answer to %x: %w", cases[i], err)
		}
	}
	return verdicts, <-written
}

func (o *Oracle) read(v *verdict) error {
	var head [3]byte
	if _, err := io.ReadFull(o.answers, head[:]); err != nil {
		return err
	}
	answer := make([]byte, le.Uint16(head[1:]))
	if _, err := io.ReadFull(o.answers, answer); err != nil {
		return err
	}
	if v.accepted = head[0] == 1; !v.accepted {
		v.reason = string(answer)
		return nil
	}
	v.values = make([]uint64, len(answer)/8)
	_, err := binary.Decode(answer, le, v.values)
	return err
}
