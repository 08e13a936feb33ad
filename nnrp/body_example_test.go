package nnrp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// sessionWith opens a session to a new server on loopback.
func sessionWith(handler nnrp.HandlerFunc, options ...nnrp.SessionOption) (session *nnrp.Session, stop func()) {
	server := nnrp.NewServer(handler, nnrp.WithCache(nnrp.CacheLimits{}))
	addresses, err := server.Listen("tcp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	client, err := nnrp.Dial(context.Background(), addresses[0], nnrp.WithSessionDefaults(options...))
	if err != nil {
		log.Fatal(err)
	}
	session, err = client.OpenSession(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	return session, func() { _, _ = client.Close(), server.Close() }
}

func ExampleTokenResult() {
	shout := func(ctx context.Context, op *nnrp.Operation) error {
		prompt, err := op.Request().Text()
		if errors.Is(err, nnrp.ErrBareBody) {
			prompt = string(op.Body())
		} else if err != nil {
			return err
		}
		metadata, body := nnrp.TokenResult(strings.ToUpper(prompt))
		return op.SendResult(ctx, metadata, body)
	}
	session, stop := sessionWith(shout)
	defer stop()

	for _, request := range []nnrp.Request{nnrp.TokenRequest("to ", "be"), nnrp.RawRequest([]byte("or not"))} {
		result, err := session.Submit(context.Background(), request)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Text())
	}
	// Output:
	// TO BE <nil>
	// OR NOT <nil>
}

func ExamplePayloadRequest() {
	request, err := nnrp.PayloadRequest(
		nnrp.Payload{Kind: gen.PayloadKindStructuredEvent, Data: []byte(`{"language":"en"}`)},
		nnrp.Payload{Kind: gen.PayloadKindAudioChunk, Data: make([]byte, 3200)},
	)
	if err != nil {
		log.Fatal(err)
	}
	payloads, err := request.Payloads()
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range payloads {
		fmt.Println(p.Kind, len(p.Data))
	}
	// Output:
	// structured_event 17
	// audio_chunk 3200
}

func brightest(ctx context.Context, op *nnrp.Operation) error {
	image, err := nnrp.ReadDense[float32](op)
	if err != nil {
		return err
	}
	metadata, body, err := nnrp.DenseResult([]float32{slices.Max(image.Data)}, []int{1}, image.Layout)
	if err != nil {
		return err
	}
	return op.SendResult(ctx, metadata, body)
}

func ExampleDenseRequest() {
	ctx := context.Background()
	session, stop := sessionWith(brightest, nnrp.WithProfile(gen.ProfileTensor))
	defer stop()
	pixels := make([]float32, 3*224*224)
	pixels[99] = 0.75

	request, err := nnrp.DenseRequest(pixels, []int{1, 3, 224, 224}, gen.LayoutNCHW)
	if err != nil {
		log.Fatal(err)
	}
	result, err := session.Submit(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	scores, err := nnrp.ReadDense[float32](result)
	fmt.Println(scores.Data, scores.Shape, err)
	// Output: [0.75] [1] <nil>
}

func ExampleTensor_Object() {
	ctx := context.Background()
	session, stop := sessionWith(brightest, nnrp.WithProfile(gen.ProfileTensor), nnrp.WithCacheHints(gen.CacheTensorSectionTable))
	defer stop()
	tensor, err := nnrp.DenseTensor(slices.Repeat([]float32{0.5}, 1<<16), []int{256, 256, 1}, gen.LayoutNHWC)
	if err != nil {
		log.Fatal(err)
	}

	object, err := tensor.Object(gen.CacheTensorSectionTable)
	if err != nil {
		log.Fatal(err)
	}
	_, err = session.PutCache(ctx, gen.CachePutMetadata{ObjectKind: gen.CacheTensorSectionTable, CacheKeyLo: 7}, object)
	if err != nil {
		log.Fatal(err)
	}
	tensor.SectionsRef = &gen.ObjectReferenceBlock{ObjectKind: gen.CacheTensorSectionTable, CacheKeyLo: 7}
	request, err := nnrp.TensorRequest(tensor)
	if err != nil {
		log.Fatal(err)
	}

	result, err := session.Submit(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	scores, err := nnrp.ReadDense[float32](result)
	fmt.Println(len(request.Body), "bytes gave", scores.Data, err)
	// Output: 104 bytes gave [0.5] <nil>
}
