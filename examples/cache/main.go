// Cache uploads a tensor of 8 MiB once, refers to it in 100 requests, and recovers from a miss.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strconv"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	side     = 2048
	channels = 2
	requests = 100
)

func main() {
	server := newServer()
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if err := run(context.Background(), addresses[0], func(step string) { fmt.Println(step) }); err != nil {
		log.Fatal(err)
	}
}

func newServer() *nnrp.Server {
	return nnrp.NewServer(nnrp.HandlerFunc(sample), nnrp.WithCache(nnrp.CacheLimits{}))
}

// sample answers with the byte of the image at the offset that the camera block names.
func sample(ctx context.Context, op *nnrp.Operation) error {
	tensor, err := op.Tensor() // its sections come from the store, with no copy
	if err != nil {
		return err
	}
	offset, err := strconv.Atoi(string(tensor.Camera))
	oneImage := len(tensor.Sections) == 1 && len(tensor.TileIDs) == 1
	if err != nil || !oneImage || offset < 0 || offset >= len(tensor.Sections[0].Tiles[0]) {
		return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "want one image and an offset within it"}
	}
	return op.Reply(ctx, tensor.Sections[0].Tiles[0][offset:offset+1])
}

// cachedImage is an image that a session's server keeps.
type cachedImage struct {
	session *nnrp.Session
	pixels  []byte
	tensor  nnrp.Tensor
}

var imageKey = gen.ObjectReferenceBlock{ObjectKind: gen.CacheTensorSectionTable, CacheNamespace: 1, CacheKeyLo: 1}

func (c *cachedImage) upload(ctx context.Context) error {
	object, err := c.tensor.Object(imageKey.ObjectKind)
	if err != nil {
		return err
	}
	_, err = c.session.PutCache(ctx, gen.CachePutMetadata{
		ObjectKind: imageKey.ObjectKind, CacheNamespace: imageKey.CacheNamespace, CacheKeyLo: imageKey.CacheKeyLo,
	}, object)
	return err
}

// submit uploads the image again if the server has lost it.
func (c *cachedImage) submit(ctx context.Context, camera []byte) (nnrp.Result, error) {
	tensor := c.tensor
	tensor.Camera, tensor.SectionsRef = camera, &imageKey
	request, err := nnrp.TensorRequest(tensor)
	if err != nil {
		return nnrp.Result{}, err
	}
	result, err := c.session.Submit(ctx, request)
	if drop, ok := errors.AsType[*nnrp.DropError](result.Err()); ok && drop.Reason == gen.DropObjectInvalidated {
		if err = c.upload(ctx); err == nil {
			result, err = c.session.Submit(ctx, request)
		}
	}
	return result, cmp.Or(err, result.Err())
}

// check asks the server for one byte of the image, and compares it with our own.
func (c *cachedImage) check(ctx context.Context, offset int) error {
	result, err := c.submit(ctx, []byte(strconv.Itoa(offset)))
	if want := c.pixels[offset : offset+1]; err == nil && !bytes.Equal(result.Body(), want) {
		return fmt.Errorf("at offset %d the server has %v, not %v", offset, result.Body(), want)
	}
	return err
}

func openImage(ctx context.Context, client *nnrp.Client) (c *cachedImage, err error) {
	c = &cachedImage{pixels: make([]byte, side*side*channels)}
	rand.Read(c.pixels)
	c.tensor, err = nnrp.DenseTensor(c.pixels, []int{side, side, channels}, gen.LayoutNHWC)
	if err != nil {
		return nil, err
	}
	c.session, err = client.OpenSession(ctx, nnrp.WithProfile(gen.ProfileTensor))
	if err != nil {
		return nil, err
	}
	return c, c.upload(ctx)
}

func run(ctx context.Context, address string, done func(step string)) error {
	client, err := nnrp.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	image, err := openImage(ctx, client)
	if err != nil {
		return err
	}
	done("uploaded 8 MiB")

	for i := range requests {
		if err := image.check(ctx, i*len(image.pixels)/requests); err != nil {
			return err
		}
	}
	done("referred to it 100 times")

	// An eviction or the end of a time to live would have the same effect.
	if err := image.session.InvalidateCache(ctx, gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateWholeSession}); err != nil {
		return err
	}
	if err := image.check(ctx, 0); err != nil {
		return err
	}
	done("recovered from a miss")
	return nil
}
