package measure

import (
	"bytes"
	"context"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Call makes one request and returns its result. If partial is not nil, it is shown each partial result.
type Call func(ctx context.Context, body []byte, partial func([]byte) error) (result []byte, err error)

// SessionCall calls through Submit or, when partial results are wanted, through Stream.
func SessionCall(session nnrp.Caller) Call {
	return func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		if partial == nil {
			return Outcome(session.Submit(ctx, nnrp.RawRequest(body)))
		}
		return stream(ctx, session, body, partial)
	}
}

// stream stands apart because its loop's variables could otherwise cost Submit an allocation.
func stream(ctx context.Context, session nnrp.Caller, body []byte, partial func([]byte) error) ([]byte, error) {
	var result nnrp.Result
	for event, err := range session.Stream(ctx, nnrp.RawRequest(body)) {
		if piece, ok := event.Partial(); ok {
			err = partial(piece)
		} else {
			result, _ = event.Result()
		}
		if err != nil {
			return nil, err
		}
	}
	return Outcome(result, nil)
}

// Outcome returns the body of a successful result, or why there is none.
func Outcome(result nnrp.Result, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return result.Body(), result.Err()
}

// Pattern returns a body whose period, a prime, hides no misplaced chunk.
func Pattern(size int) []byte {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(i % 251)
	}
	return body
}

// Echo sends body and expects it back. If release is not nil, it is given each checked result.
func Echo(call Call, body []byte, release func([]byte)) Operation {
	return func(ctx context.Context) (int, error) {
		result, err := call(ctx, body, nil)
		err = checkEcho(result, body, err)
		if err == nil && release != nil {
			release(result)
		}
		return 1, err
	}
}

// Stream sends body and expects it back after some partial results. If check is not nil, it is
// shown each of them with its number, from 1.
func Stream(call Call, body []byte, check func(number int, partial []byte) error) Operation {
	return func(ctx context.Context) (int, error) {
		partials := 0
		result, err := call(ctx, body, func(partial []byte) error {
			partials++
			if check == nil {
				return nil
			}
			return check(partials, partial)
		})
		return partials + 1, checkEcho(result, body, err)
	}
}

func checkEcho(result, sent []byte, err error) error {
	if err == nil && !bytes.Equal(result, sent) {
		return fmt.Errorf("the %d bytes that came back differ from the %d sent", len(result), len(sent))
	}
	return err
}
