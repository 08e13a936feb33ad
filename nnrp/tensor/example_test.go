package tensor_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const vocabulary = 32000

// open connects a session to a server on loopback.
func open(server *nnrp.Server, options ...nnrp.SessionOption) (session *nnrp.Session, stop func()) {
	addresses, err := server.Listen("tcp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	client, err := nnrp.Dial(context.Background(), addresses[0])
	if err != nil {
		log.Fatal(err)
	}
	session, err = client.OpenSession(context.Background(), options...)
	if err != nil {
		log.Fatal(err)
	}
	return session, func() { _, _ = client.Close(), server.Close() }
}

// runModel predicts the id that follows the last one.
func runModel(ids []int64, logits []float32) { logits[(ids[len(ids)-1]+1)%vocabulary] = 1 }

func predict(ctx context.Context, inputs tensor.Map) (tensor.Map, error) {
	ids, err := tensor.Get[int64](inputs, "input_ids", 1, tensor.Any)
	if err != nil {
		return nil, err
	}
	logits := tensor.Make[float32](ctx, vocabulary)
	runModel(ids, logits)
	return tensor.Map{"logits": tensor.New(logits, 1, vocabulary)}, nil
}

func generate(ctx context.Context, session nnrp.Caller, ids []int64) (_ []int64, err error) {
	var outputs tensor.Map
	for range 3 {
		inputs := tensor.Map{"input_ids": tensor.New(ids, 1, len(ids))}
		outputs, err = tensor.Call(ctx, session, inputs, outputs)
		if err != nil {
			return nil, err
		}
		logits, err := tensor.Get[float32](outputs, "logits")
		if err != nil {
			return nil, err
		}
		ids = append(ids, int64(slices.Index(logits, slices.Max(logits))))
	}
	return ids, nil
}

func Example() {
	server := nnrp.NewServer(tensor.HandlerFunc(predict))
	session, stop := open(server)
	defer stop()
	fmt.Println(generate(context.Background(), session, []int64{101, 7}))
	// Output: [101 7 8 9 10] <nil>
}

func ExampleBorrow() {
	session, stop := open(nnrp.NewServer(tensor.HandlerFunc(predict)))
	defer stop()
	ctx, inputs := context.Background(), tensor.Map{"input_ids": tensor.New([]int64{101, 7}, 1, 2)}

	var next int
	err := tensor.Borrow(ctx, session, inputs, func(outputs tensor.Map) error {
		logits, err := tensor.Get[float32](outputs, "logits", 1, vocabulary)
		if err == nil {
			next = slices.Index(logits, slices.Max(logits))
		}
		return err
	})
	fmt.Println(next, err)
	// Output: 8 <nil>
}

func brightest(_ context.Context, image nnrp.Dense[uint8]) (nnrp.Dense[float32], error) {
	return nnrp.Dense[float32]{Data: []float32{float32(slices.Max(image.Data)) / 255}, Shape: []int{1}}, nil
}

func ExampleCallDense() {
	ctx := context.Background()
	server := nnrp.NewServer(tensor.DenseHandlerFunc[uint8, float32](brightest))
	session, stop := open(server, nnrp.WithProfile(gen.ProfileTensor))
	defer stop()
	pixels := slices.Repeat([]uint8{51}, 3*224*224)

	var scores nnrp.Dense[float32]
	image := nnrp.Dense[uint8]{Data: pixels, Shape: []int{1, 3, 224, 224}, Layout: gen.LayoutNCHW}
	scores, err := tensor.CallDense(ctx, session, image, scores.Data)
	fmt.Println(scores.Data, scores.Shape, err)
	// Output: [0.2] [1] <nil>
}
