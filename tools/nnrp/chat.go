package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/openai"
)

// inputWait is how long a pipe may stay silent when there are words too. Under ssh or a job runner,
// standard input is often a pipe that nobody writes to or closes.
const inputWait = time.Second

type chat struct {
	*app
	clientFlags
	model, system string
	maxTokens     uint

	address  string
	client   *nnrp.Client
	session  *nnrp.Session
	messages []openai.Message
}

func (a *app) chatCommand() *cobra.Command {
	c := &chat{app: a}
	cmd := &cobra.Command{
		Use:   "chat ADDR --model NAME [TEXT...]",
		Short: "Talk to a model that is served with the OpenAI-compatible profile",
		Long: `Talk to a model that is served with the OpenAI-compatible profile.

On a terminal it holds a conversation: Ctrl-C stops an answer, and Ctrl-D or Ctrl-C at the
prompt leaves. With TEXT, piped input or both it prints one answer. After TEXT, the input has
` + inputWait.String() + ` to begin, or any time if the last word is -. --timeout bounds each answer.`,
		Example: `  nnrp serve --openai http://localhost:11434/v1 &
  nnrp chat nnrp://127.0.0.1 --model llama3.2
  git diff | nnrp chat nnrp://127.0.0.1 --model llama3.2 "Review this change."`,
		Args: arguments(1, -1),
		RunE: c.run,
	}
	cmd.Flags().StringVar(&c.model, "model", "", "the model's `name` (required)")
	cmd.Flags().StringVar(&c.system, "system", "", "the system `prompt`")
	cmd.Flags().UintVar(&c.maxTokens, "max-tokens", 0, "the longest answer (default the server's)")
	cobra.CheckErr(cmd.MarkFlagRequired("model"))
	c.register(cmd)
	return cmd
}

func (c *chat) run(cmd *cobra.Command, args []string) error {
	c.started, c.address = true, args[0]
	if c.system != "" {
		c.messages = []openai.Message{{Role: "system", Content: c.system}}
	}
	defer c.disconnect()
	if c.stdinIsTerminal && len(args) == 1 {
		return c.converse(cmd.Context())
	}
	return interruptible(cmd.Context(), func(ctx context.Context) error {
		question, err := c.question(ctx, args[1:])
		if err != nil {
			return err
		}
		return c.bounded(ctx, func(ctx context.Context) error { return c.ask(ctx, question) })
	})
}

// question is the words, and then standard input.
func (c *chat) question(ctx context.Context, words []string) (_ string, err error) {
	inputIsNamed := len(words) > 0 && words[len(words)-1] == "-"
	if inputIsNamed {
		words = words[:len(words)-1]
	}
	var input string
	switch {
	case inputIsNamed || len(words) == 0:
		input, err = c.readInput(ctx, nil)
	case c.stdinSource == givenInput:
		input, err = c.readInput(ctx, time.After(inputWait))
	default:
		c.noteUnreadInput("the words after the address")
	}
	if err != nil {
		return "", err
	}
	isBlank := func(text string) bool { return strings.TrimSpace(text) == "" }
	parts := slices.DeleteFunc([]string{strings.Join(words, " "), input}, isBlank)
	if len(parts) == 0 {
		return "", usagef("there is no question: give TEXT, or pipe it in")
	}
	return strings.Join(parts, "\n\n"), nil
}

// readInput reads all of standard input, unless giveUp comes before its first byte or its end.
func (c *chat) readInput(ctx context.Context, giveUp <-chan time.Time) (string, error) {
	source, err := c.open(ctx, "")
	if err != nil {
		return "", err
	}
	input := bufio.NewReader(source)
	begun := make(chan struct{})
	go func() {
		defer close(begun)
		_, _ = input.Peek(1) // an error comes again below
	}()
	select {
	case <-begun:
	case <-giveUp:
		c.notef("standard input gave nothing in %v, so the words go alone; end them with - to wait for it", inputWait)
		return "", nil
	}
	text, err := readBody(asText(input))
	return string(text), err
}

// converse goes on after a failed answer, which then is no part of the conversation.
func (c *chat) converse(ctx context.Context) error {
	step := func(run func(context.Context) error) error {
		return interruptible(ctx, func(ctx context.Context) error { return c.bounded(ctx, run) })
	}
	if err := step(c.connect); err != nil {
		return err
	}
	lines := bufio.NewScanner(c.stdin)
	lines.Buffer(nil, gen.MaxPacketSize)
	for {
		question, err := c.prompt(ctx, lines)
		if err != nil {
			fmt.Fprintln(c.stderr)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case question != "":
			if err := step(func(ctx context.Context) error { return c.ask(ctx, question) }); err != nil {
				c.report(err)
			}
		}
	}
}

func (c *chat) prompt(ctx context.Context, lines *bufio.Scanner) (line string, err error) {
	err = interruptible(ctx, func(ctx context.Context) error {
		fmt.Fprint(c.stderr, "> ")
		scanned := make(chan bool, 1)
		go func() { scanned <- lines.Scan() }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case more := <-scanned:
			line = strings.TrimSpace(lines.Text())
			if !more {
				return cmp.Or(lines.Err(), io.EOF)
			}
			return nil
		}
	})
	return line, err
}

// connect does nothing while the session works.
func (c *chat) connect(ctx context.Context) (err error) {
	if c.session != nil && c.session.Err() == nil {
		return nil
	}
	c.disconnect()
	c.settings().refresh(c.newLog(slog.LevelWarn), true) // a conversation may outlast a certificate
	c.client, err = c.dial(ctx, c.address)
	if err == nil {
		c.session, err = c.client.OpenSession(ctx, nnrp.WithMaxInFlight(1))
	}
	return err
}

func (c *chat) disconnect() {
	if c.client != nil {
		c.client.Close()
	}
}

func (c *chat) ask(ctx context.Context, question string) (err error) {
	if err := c.connect(ctx); err != nil {
		return err
	}
	messages := append(c.messages, openai.Message{Role: "user", Content: question})
	body := map[string]any{"model": c.model, "messages": messages}
	if c.maxTokens > 0 {
		body["max_tokens"] = c.maxTokens
	}
	reply := c.replyWriter()
	defer func() { err = errors.Join(err, reply.endLine()) }()
	var answer strings.Builder
	for event, err := range openai.NewClient(c.session).ChatStream(ctx, body) {
		text := textOf(event, answer.Len() > 0)
		answer.WriteString(text)
		if c.json && event.Raw != nil {
			err = errors.Join(err, writeJSON(c.stdout, event.Raw))
		} else {
			err = errors.Join(err, reply.write([]byte(text)))
		}
		if err != nil {
			return err
		}
	}
	c.messages = append(messages, openai.Message{Role: "assistant", Content: answer.String()})
	return nil
}

// textOf is what an event adds to the answer. A server that does not stream has all of it in the last.
func textOf(event openai.Event, streamed bool) string {
	if event.Type == openai.TextDelta && event.Index == 0 {
		return event.Delta
	}
	if event.Type != openai.Completed || streamed {
		return ""
	}
	completion, _ := event.Completion() // a server may end without one
	return completion.Text()
}
