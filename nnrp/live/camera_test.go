package live_test

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
)

const ms = time.Millisecond

// camera offers frames that begin with their own number.
type camera struct {
	frames, fps, size int
}

// Both are 20 s of video.
var (
	usual = camera{frames: 600, fps: 30, size: 20_000}
	small = camera{frames: 600, fps: 30, size: 100}
)

func (c camera) frameTime() time.Duration { return time.Second / time.Duration(c.fps) }

func (c camera) length() time.Duration { return time.Duration(c.frames) * c.frameTime() }

// film offers every frame from one buffer, and then closes the stream.
func (c camera) film(stream *live.Stream) {
	defer stream.Close()
	start, image := time.Now(), make([]byte, c.size)
	for i := range c.frames {
		time.Sleep(time.Until(start.Add(time.Duration(i) * c.frameTime())))
		binary.BigEndian.PutUint64(image, uint64(i))
		if _, err := stream.Offer(nnrp.RawRequest(image)); err != nil {
			return
		}
	}
}

// model answers with a frame's number, after work.
func model(work func()) nnrp.Handler {
	return nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		work()
		return op.Reply(ctx, op.Request().Body[:8])
	})
}

// engines is work of which only so much runs at once. A cancel stops none of it.
func engines(count int, takes func() time.Duration) func() {
	busy := make(chan struct{}, count)
	return func() {
		busy <- struct{}{}
		time.Sleep(takes())
		<-busy
	}
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

// seen is an answer as its reader saw it.
type seen struct {
	live.Answer
	at, age time.Duration // at counts from the first frame
}

type recording []seen

// record streams the camera to caller, and checks what holds for any stream that runs to its end.
func (c camera) record(t testing.TB, caller nnrp.Caller, afterAnswer ...func()) (all recording) {
	t.Helper()
	stream, start := live.New(caller), time.Now()
	var filming sync.WaitGroup
	defer filming.Wait()
	filming.Go(func() { c.film(stream) })
	want, next := live.Stats{Offered: uint64(c.frames)}, uint64(0)
	for answer, err := range stream.Answers(t.Context()) {
		require.NoError(t, err)
		require.GreaterOrEqual(t, answer.Frame, next, "answers come in order")
		require.Equal(t, answer.Frame-next, answer.Skipped)
		next = answer.Frame + 1
		want.Skipped += answer.Skipped
		if answer.Err == nil {
			require.Equal(t, answer.Frame, binary.BigEndian.Uint64(answer.Result.Body()))
			want.Answered++
		} else {
			want.Failed++
		}
		all = append(all, seen{answer, time.Since(start), time.Since(answer.Offered)})
		for _, use := range afterAnswer {
			use()
		}
	}
	require.EqualValues(t, c.frames, next, "the last frame is answered")
	require.NoError(t, all[len(all)-1].Err)
	require.Equal(t, want, stream.Stats())
	return all
}

// results are the answers without an error that were read from one time until another.
func (r recording) results(from, to time.Duration) recording {
	return slices.DeleteFunc(slices.Clone(r), func(s seen) bool { return s.Err != nil || s.at < from || s.at >= to })
}

// age is the age that a share of the answers do not exceed.
func (r recording) age(share float64) time.Duration {
	var ages []time.Duration
	for _, s := range r {
		ages = append(ages, s.age)
	}
	slices.Sort(ages)
	return ages[int(share*float64(len(ages)-1))]
}

func (r recording) skipped() (count int) {
	for _, s := range r {
		count += int(s.Skipped)
	}
	return count
}

// longestFreeze is the longest time between two results.
func (r recording) longestFreeze() (longest time.Duration) {
	results := r.results(0, time.Hour)
	for i := 1; i < len(results); i++ {
		longest = max(longest, results[i].at-results[i-1].at)
	}
	return longest
}
