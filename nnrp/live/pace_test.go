package live_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// path is what lies between a camera and its answers.
type path struct {
	model, jitter time.Duration // a frame takes model, give or take jitter
	roundTrip     time.Duration
	uplink        float64 // the share of the camera's bytes that it carries; 0 for no limit
}

// bench is a session over a path that can change.
type bench struct {
	camera  camera
	engines int
	session *nnrp.Session
	link    *nnrptest.Link

	mu   sync.Mutex
	path path
	dice *rand.Rand
}

// newBench has one engine, and a session with the default 4 slots, where those are 0.
func newBench(t *testing.T, c camera, p path, engineCount, slots int) *bench {
	b := &bench{camera: c, engines: max(engineCount, 1), dice: rand.New(rand.NewPCG(1, 2))}
	server := nnrptest.NewServer(t, model(engines(b.engines, b.modelTime)))
	b.session, b.link = server.Session(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(cmp.Or(slots, 4))))
	b.set(p)
	return b
}

func (b *bench) set(p path) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.path = p
	b.link.ToServer.Delay(p.roundTrip / 2)
	b.link.ToClient.Delay(p.roundTrip / 2)
	b.link.ToServer.Rate(int(p.uplink * float64(b.camera.size*b.camera.fps)))
}

func (b *bench) modelTime() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.path.model + time.Duration((2*b.dice.Float64()-1)*float64(b.path.jitter))
}

// judge requires of a span of time a share of the results that p allows, and a median age within two frame times of an unloaded one's.
func (b *bench) judge(t *testing.T, all recording, p path, from, to time.Duration, leastShare float64) {
	t.Helper()
	frameTime, upload := b.camera.frameTime(), time.Duration(0)
	if p.uplink > 0 {
		upload = time.Duration(float64(frameTime) / p.uplink)
	}
	unloaded := p.roundTrip + upload + p.model
	allowed := float64(to-from) / float64(max(frameTime, upload, p.model/time.Duration(b.engines)))
	results := all.results(from+unloaded, to+unloaded)
	share := float64(len(results)) / allowed
	t.Logf("%d results of %.0f (%.0f%%); median age %v, unloaded %v",
		len(results), allowed, 100*share, results.age(0.5).Round(ms), unloaded.Round(ms))
	assert.GreaterOrEqual(t, share, leastShare)
	assert.LessOrEqual(t, results.age(0.5), unloaded+2*frameTime)
}

func inBubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestABottleneckStaysBusyAndHasNoQueue(t *testing.T) {
	for name, c := range map[string]struct {
		camera         camera
		path           path
		engines, slots int
	}{
		"model of 50 ms":              {camera: usual, path: path{model: 50 * ms}},
		"model of 50 ms, many slots":  {camera: usual, path: path{model: 50 * ms}, slots: 256},
		"uplink of 80%":               {camera: usual, path: path{uplink: 0.8}},
		"uplink of 80%, many slots":   {camera: usual, path: path{uplink: 0.8}, slots: 256},
		"model of 50 ms, far away":    {camera: usual, path: path{model: 50 * ms, roundTrip: 100 * ms}, slots: 16},
		"model barely too slow":       {camera: small, path: path{model: 35 * ms, roundTrip: 20 * ms}},
		"model of 200 ms":             {camera: small, path: path{model: 200 * ms, roundTrip: 20 * ms}},
		"model of 1 s":                {camera: small, path: path{model: time.Second, roundTrip: 20 * ms}},
		"uplink of 30%, far away":     {camera: usual, path: path{uplink: 0.3, roundTrip: 200 * ms}, slots: 16},
		"model and uplink":            {camera: usual, path: path{model: 60 * ms, uplink: 0.7, roundTrip: 30 * ms}},
		"two engines":                 {camera: small, path: path{model: 100 * ms, roundTrip: 20 * ms}, engines: 2},
		"four engines":                {camera: small, path: path{model: 200 * ms}, engines: 4, slots: 16},
		"model that varies":           {camera: small, path: path{model: 50 * ms, jitter: 15 * ms, roundTrip: 20 * ms}},
		"10 fps":                      {camera: camera{frames: 200, fps: 10, size: 1000}, path: path{model: 150 * ms, roundTrip: 50 * ms}},
		"120 fps":                     {camera: camera{frames: 1200, fps: 120, size: 1000}, path: path{model: 20 * ms, roundTrip: 30 * ms}, slots: 16},
		"frames that wait for credit": {camera: camera{frames: 300, fps: 30, size: 400_000}, path: path{uplink: 0.6, roundTrip: 10 * ms}},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBench(t, c.camera, c.path, c.engines, c.slots)
			b.judge(t, c.camera.record(t, b.session), c.path, 0, c.camera.length(), 0.95)
		})
	}
}

func TestWithNoBottleneckNothingIsSkipped(t *testing.T) {
	for name, c := range map[string]struct {
		path           path
		engines, slots int
	}{
		"quick":                 {},
		"round trip of 100 ms":  {path: path{model: 10 * ms, roundTrip: 100 * ms}},
		"round trip of 450 ms":  {path: path{model: 10 * ms, roundTrip: 450 * ms}, slots: 16},
		"model almost too slow": {path: path{model: 33 * ms, roundTrip: 60 * ms}},
		"uplink of 110%":        {path: path{uplink: 1.1, roundTrip: 60 * ms}},
		"model in parallel":     {path: path{model: 250 * ms}, engines: 16, slots: 16},
		"model that varies":     {path: path{model: 20 * ms, jitter: 15 * ms, roundTrip: 100 * ms}, slots: 16},
		"results out of order":  {path: path{model: 100 * ms, jitter: 40 * ms, roundTrip: 20 * ms}, engines: 16, slots: 16},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBench(t, usual, c.path, c.engines, c.slots)
			all := usual.record(t, b.session)
			assert.Len(t, all, usual.frames)
			b.judge(t, all, c.path, 0, usual.length(), 0.99)
		})
	}
}

func TestASessionsSlotsAreABottleneckToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 400 * ms
		all := small.record(t, newBench(t, small, path{roundTrip: roundTrip}, 1, 4).session)
		assert.InEpsilon(t, 4*int(small.length()/roundTrip), len(all), 0.05)
		assert.LessOrEqual(t, all.age(1), roundTrip+2*small.frameTime(), "no frame waits for a slot")
	})
}

func TestThePaceFollowsAChange(t *testing.T) {
	const phase, settling = 20 * time.Second, 3 * time.Second
	near, far := path{model: 10 * ms, roundTrip: 20 * ms}, path{model: 10 * ms, roundTrip: 200 * ms}
	slowNear, slowFar := path{model: 50 * ms, roundTrip: 20 * ms}, path{model: 50 * ms, roundTrip: 200 * ms}
	for name, phases := range map[string][]path{
		"a slow model comes and goes":    {near, slowNear, near, {model: 200 * ms, roundTrip: 20 * ms}, slowNear},
		"it does so far away":            {far, {model: 100 * ms, roundTrip: 200 * ms}, far},
		"a slow uplink comes and goes":   {near, {model: 10 * ms, roundTrip: 20 * ms, uplink: 0.5}, near},
		"the delay changes":              {near, far, {model: 10 * ms, roundTrip: 250 * ms}, near},
		"it does so behind a slow model": {slowNear, slowFar, slowNear},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := camera{frames: 600 * len(phases), fps: 30, size: 8000}
			b := newBench(t, c, phases[0], 1, 16)
			for i, p := range phases {
				time.AfterFunc(time.Duration(i)*phase, func() { b.set(p) })
			}
			all := c.record(t, b.session)
			for i, p := range phases {
				from, to := time.Duration(i)*phase+settling, time.Duration(i+1)*phase-time.Second
				b.judge(t, all, p, from, to, 0.95)
				if p.model < c.frameTime() && p.uplink == 0 {
					assert.Zero(t, all.results(from, to).skipped(), "phase %d", i)
				}
			}
		})
	}
}

func TestFramesDoNotPileUpOnTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, usual, path{uplink: 0.8}, 1, 256)
		b.link.ToServer.Buffer(64 << 20)
		var backlogs []int // in frames, at each answer
		usual.record(t, b.session, func() {
			backlog, _ := b.link.ToServer.Backlog()
			backlogs = append(backlogs, backlog/usual.size)
		})
		assert.LessOrEqual(t, slices.Max(backlogs), 4, "until the stream has found the bottleneck")
		assert.Equal(t, 1, slices.Max(backlogs[30:]))
	})
}

func TestASlowReaderIsOneMoreBottleneck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reading, roundTrip = 100 * ms, 200 * ms
		b := newBench(t, small, path{roundTrip: roundTrip}, 1, 16)
		all := small.record(t, b.session, func() { time.Sleep(reading) })
		assert.InEpsilon(t, int(small.length()/reading), len(all), 0.05)
		assert.LessOrEqual(t, all.age(0.5), roundTrip+2*small.frameTime())
	})
}

func TestAModelMayWarmUpForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const warmUp = 9 * time.Second
		warm := path{model: 50 * ms, roundTrip: 20 * ms}
		b := newBench(t, small, path{model: warmUp, roundTrip: warm.roundTrip}, 1, 16)
		time.AfterFunc(20*ms, func() { b.set(warm) })
		all := small.record(t, b.session)
		assert.Zero(t, all[0].Frame, "work that has begun is finished")
		b.judge(t, all, warm, warmUp+2*time.Second, small.length(), 0.95)
	})
}
