package main

import (
	"context"
	"fmt"
	"io"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

// In a scene, each caller has its own request, and rewrites a part of it before each call. Our objects
// send that part, and all others send the whole.

const (
	objectStack = "nnrp-object"
	attachStack = "nnrp-attach"
)

// objectForms are the two ways to use an object, and the call that sends the same bytes whole.
var objectForms = []string{"go-object", "go-attach", "go-borrow"}

type sceneWriter func(data []byte, offset int) error

// changingScene is one caller. It goes round its scenes, and in each it goes on where it last wrote.
func changingScene(l link, work workload) measure.Operation {
	calls, writers := make([]measure.Operation, max(work.Scenes, 1)), make([]sceneWriter, max(work.Scenes, 1))
	for i := range calls {
		body, own := engineRequest(work), l
		writers[i] = func(data []byte, offset int) error {
			copy(body[offset:], data)
			return nil
		}
		if l.newScene != nil {
			own, writers[i] = l.newScene(body)
		}
		calls[i] = checkedGeneration(own, work, body, nil)
	}
	// With 251 contents, a place gets other bytes than it had, and all of them differ.
	const contents = 251
	source, places := make([]byte, work.Changed+contents), work.Size/work.Changed
	for i := range source {
		source[i] = byte(i % contents)
	}
	count := 0
	return func(ctx context.Context) (int, error) {
		which, round := count%len(calls), count/len(calls)
		count++
		if err := writers[which](source[round/places%contents:][:work.Changed], round%places*work.Changed); err != nil {
			return 0, err
		}
		return calls[which](ctx)
	}
}

func dialObjects(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	return link{close: client.Close, newScene: func(body []byte) (link, sceneWriter) {
		input := tensor.NewObject(body, len(body))
		lend := func(ctx context.Context, _ []byte, check func([]byte) error) error {
			return borrowOutput(ctx, session, input, check)
		}
		return link{lend: lend}, func(data []byte, offset int) error { return tensor.Write(input, offset, data) }
	}}, err
}

func dialAttached(ctx context.Context, j job) (link, error) {
	client, session, err := connect(ctx, j)
	return link{close: client.Close, newScene: func(body []byte) (link, sceneWriter) {
		object := nnrp.NewObject(body)
		call := func(ctx context.Context, _ []byte, _ func([]byte) error) ([]byte, error) {
			request := nnrp.RawRequest(nil)
			request.Attach(object)
			result, err := nnrp.Call(ctx, session, request)
			return result.Body(), err
		}
		return link{call: call}, func(data []byte, offset int) error {
			_, err := object.WriteAt(data, int64(offset))
			return err
		}
	}}, err
}

func (e *engine) attachedHandler() nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		op.RecycleBody()
		request, _ := op.BorrowRequest()
		input, err := op.Object(request.Objects[0].Metadata.ObjectID)
		if err != nil {
			return err
		}
		result, err := e.generate(ctx, len(input), nil)
		if err != nil {
			return err
		}
		return op.Reply(ctx, result)
	}
}

func objectTable() *table {
	t := &table{title: "Objects, by the bytes that change between calls", duration: wideDuration, print: printObjects}
	add := func(work workload) {
		work.Kind, work.Result = serving, scene.Result
		t.rows = append(t.rows, duel("tcp", work, objectForms...))
	}
	for _, size := range []int{1000, 70_001, 1_000_003, 60 << 20} {
		for _, changed := range []int{1, size / 20, size * 2 / 5, size} {
			callers := min(scene.InFlight, 1+(8<<20)/size)
			add(workload{Name: fmt.Sprintf("%d-of-%d", changed, size), InFlight: callers, Size: size, Changed: changed})
		}
	}
	add(workload{Name: "10000-objects", InFlight: 8, Scenes: 1250, Size: 10_000, Changed: 500})
	return t
}

func printObjects(w io.Writer, t *table) {
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "As a tensor", "Attached"}}
	for _, r := range t.rows {
		whole := r.cell("go-borrow")
		lines = append(lines, []string{r.label(), ratio(r.cell("go-object"), whole), ratio(r.cell("go-attach"), whole)})
	}
	printMarkdown(w, "To sending the tensor whole:", lines)
}
