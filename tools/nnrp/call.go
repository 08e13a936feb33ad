package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type call struct {
	*app
	clientFlags
	file, output string
	raw, trace   bool
	tensors      bool // the result is a safetensors buffer
}

func (a *app) callCommand() *cobra.Command {
	c := &call{app: a}
	cmd := &cobra.Command{
		Use:   "call ADDR [TEXT...]",
		Short: "Submit text, a file or standard input, and stream the reply",
		Long: `Submit text, a file or standard input, and stream the reply.

UTF-8 text goes as a token request, and anything else as bare bytes. The partial results and
then the result go to standard output as they come: exactly to a file or a pipe, and with
control characters escaped to a terminal. Ctrl-C cancels the operation.

A file named *.safetensors goes as named tensors. The result's tensors are then written as such a
file, or listed on a terminal, and partial results are left out.`,
		Example: `  nnrp call nnrp://localhost:4433 to be or not to be
  nnrp call unix:///run/nnrp.sock --file prompt.txt --trace
  nnrp call nnrp://localhost:4433 --file inputs.safetensors --output outputs.safetensors
  nnrp call nnrps://models.example --ca ca.pem --raw < input.bin > output.bin`,
		Args: arguments(1, -1),
		RunE: a.action(c.run),
	}
	cmd.Flags().StringVarP(&c.file, "file", "f", "", "send this `file`; - is standard input, the default without TEXT")
	cmd.Flags().StringVarP(&c.output, "output", "o", "", "save the result in this `file`, if the call succeeds")
	cmd.Flags().BoolVar(&c.raw, "raw", false, "send even text as bare bytes, and print the result's body without unwrapping it")
	cmd.Flags().BoolVar(&c.trace, "trace", false, "show each frame on standard error")
	c.register(cmd)
	return cmd
}

func (c *call) run(ctx context.Context, args []string) error {
	request, err := c.request(ctx, args[1:])
	if err != nil {
		return err
	}
	var options []nnrp.ClientOption
	if c.trace {
		options = append(options, c.tracer())
	}
	return c.bounded(ctx, func(ctx context.Context) error {
		client, err := c.dial(ctx, args[0], options...)
		if err != nil {
			return err
		}
		defer client.Close()
		session, err := client.OpenSession(ctx, nnrp.WithMaxInFlight(1))
		if err != nil {
			return err
		}
		return c.stream(ctx, session, request)
	})
}

func (c *call) request(ctx context.Context, words []string) (nnrp.Request, error) {
	body, err := c.body(ctx, words)
	if err != nil {
		return nnrp.Request{}, err
	}
	c.tensors = !c.raw && (isSafetensors(c.file) || isSafetensors(c.output))
	if c.tensors && isSafetensors(c.file) {
		return tensorRequest(c.file, body)
	}
	c.raw = c.raw || !utf8.Valid(body)
	if c.raw {
		return nnrp.RawRequest(body), nil
	}
	return nnrp.TokenRequest(string(body)), nil
}

func (c *call) body(ctx context.Context, words []string) ([]byte, error) {
	if len(words) > 0 && c.file != "" {
		return nil, usagef("give TEXT or --file, not both")
	}
	if len(words) > 0 && strings.Join(words, "") != "-" {
		c.noteUnreadInput("the words after the address")
		return []byte(strings.Join(words, " ")), nil
	}
	input, err := c.open(ctx, c.file)
	if err != nil {
		return nil, err
	}
	return readBody(input)
}

func (c *call) stream(ctx context.Context, session *nnrp.Session, request nnrp.Request) (err error) {
	reply := c.replyWriter()
	if reply.terminal {
		defer func() { err = errors.Join(err, reply.endLine()) }()
	}
	for event, err := range session.Stream(ctx, request) {
		if err != nil {
			return err
		}
		piece, err := c.piece(event)
		if err != nil {
			return err
		}
		result, ended := event.Result()
		if c.json {
			err = writeJSON(c.stdout, viewEvent(event, piece))
		} else {
			err = reply.write(piece)
			if err == nil && c.trace && reply.terminal {
				err = reply.endLine() // the next frame is shown on a line of its own
			}
		}
		if ended {
			err = errors.Join(result.Err(), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// piece returns what standard output shows of an event. It saves a result that goes to a file instead.
func (c *call) piece(event nnrp.Event) (data []byte, err error) {
	result, ended := event.Result()
	switch {
	case !ended && !c.tensors:
		data, _ = event.Partial()
		return data, nil
	case !ended || result.Err() != nil:
		return nil, nil
	case c.tensors:
		data, err = tensorFile(result, c.output == "" && c.stdoutIsTerminal && !c.json)
	case c.raw:
		data = result.Body()
	default:
		data, err = unwrap(result)
	}
	if err != nil || c.output == "" {
		return data, err
	}
	return nil, os.WriteFile(c.output, data, 0o666)
}

// unwrap returns what a result's typed payloads hold, or its body if it has none.
func unwrap(result nnrp.Result) (data []byte, err error) {
	payloads, err := result.Payloads()
	if errors.Is(err, nnrp.ErrUnknownExtension) {
		return nil, fmt.Errorf("the result has an %w; --raw gives its body", err)
	}
	if err != nil || len(payloads) == 0 {
		return result.Body(), nil
	}
	for _, payload := range payloads {
		data = append(data, payload.Data...)
	}
	return data, nil
}

// eventView is an event of a call as JSON.
type eventView struct {
	Event       string       `json:"event"`
	OperationID uint64       `json:"operation_id"`
	State       string       `json:"state,omitempty"`
	Error       string       `json:"error,omitempty"`
	Text        *string      `json:"text,omitempty"`
	Hex         hexBytes     `json:"hex,omitempty"`
	Metadata    gen.Metadata `json:"metadata,omitempty"`
}

func viewEvent(event nnrp.Event, piece []byte) eventView {
	message, _ := event.Runtime()
	view := eventView{Event: strings.ToLower(message.Header.Type.String()), OperationID: event.OperationID(), Metadata: message.Metadata()}
	if result, ended := event.Result(); ended {
		view.Event, view.State = "result", result.State.String()
		if err := result.Err(); err != nil {
			view.Error = err.Error()
			return view
		}
	} else {
		piece = message.Body
	}
	if utf8.Valid(piece) {
		view.Text = new(string(piece))
	} else {
		view.Hex = piece
	}
	return view
}
