package live

import (
	"slices"
	"time"
)

const (
	// firstBase stands in for the round trip until the first result has come.
	firstBase = 400 * time.Millisecond
	// minFrameTime keeps a very fast camera from taking the scheduler's noise for a queue.
	minFrameTime = 5 * time.Millisecond
	// A stream that skips frames measures its base again after this many round trips. That idles the
	// bottleneck for less than two, and is the only way to see that the link's delay has fallen.
	basesBetweenMeasures = 50
	// When more frames than this have not had to wait, one after another, the bottleneck has eased.
	calmFrames = 6
	// How many frames each average follows.
	tripMemory, gapMemory = 16, 8
)

// trip is the way of one frame, there and back.
type trip struct {
	left, arrived time.Time
	ledTheWay     bool // no frame was ahead of it
	alone         bool // none followed it either
}

// pace decides when a frame leaves. The rule is that its answer must be expected no later than
// three quarters of a frame time after that of a frame that is alone. That is enough to keep the
// bottleneck busy. Two measures give the expectation:
//
//   - base is the round trip of a frame that is alone.
//   - gap is the time between two answers, when frames have had to wait. It is what the bottleneck
//     takes for each frame, and zero while there is none.
//
// A queue and a longer link look alike, since both make answers late. So when they are late, the
// stream drains: the frames that are under way show the gap, and the next one, alone, the base.
type pace struct {
	base     time.Duration
	gap      average
	draining bool
	measured time.Time // when a frame was last alone

	trips        average       // of round trips
	jitter       average       // of how much shorter a round trip is than the one before; a queue only makes them longer
	calm         int           // frames in a row that have not waited
	lastTook     time.Duration // the latest round trip
	lastRead     time.Time
	lastFollowed bool // the latest result's frame had another ahead of it

	lastOffer time.Time
	intervals []time.Duration // between the latest offers
}

func (p *pace) offered(now time.Time) {
	const kept = 7
	if !p.lastOffer.IsZero() {
		p.intervals = append(p.intervals[max(len(p.intervals)+1-kept, 0):], now.Sub(p.lastOffer))
	}
	p.lastOffer = now
}

// frameTime is the median time between offers, which a pause of the camera does not move.
func (p *pace) frameTime() time.Duration {
	if len(p.intervals) == 0 {
		return minFrameTime
	}
	return max(slices.Sorted(slices.Values(p.intervals))[len(p.intervals)/2], minFrameTime)
}

// slack is how long a frame may wait at the bottleneck.
func (p *pace) slack() time.Duration { return p.frameTime() * 3 / 4 }

// departure tells when a frame may follow those that are ahead of it. If ok is false, it must wait for an answer.
func (p *pace) departure(oldest trip, ahead int) (at time.Time, ok bool) {
	allowed := p.base + p.slack()
	afterOldest := time.Duration(ahead) * p.gap.value
	if p.draining || afterOldest > allowed || time.Now().After(p.overdue(oldest)) {
		return time.Time{}, false
	}
	oldestAnswer := later(oldest.left.Add(p.base), p.lastRead.Add(p.gap.value))
	return oldestAnswer.Add(afterOldest - allowed), true
}

// needsMoreThan tells whether more frames than that are known to fit under way, with none in a queue.
// A frame that had none ahead of it cannot tell a long link from a slow model.
func (p *pace) needsMoreThan(frames int) bool {
	known := p.lastFollowed || p.gap.value > 0
	return known && p.base+p.slack()+p.variation() > time.Duration(frames)*p.frameTime()
}

// variation is how far jitter may move one round trip.
func (p *pace) variation() time.Duration { return 4 * p.jitter.value }

// overdue is when a frame is later than either the pace or jitter can explain.
func (p *pace) overdue(t trip) time.Time {
	base := p.base
	if p.lastRead.IsZero() {
		base = firstBase
	}
	return t.left.Add(base + 3*p.frameTime() + p.variation())
}

// answered learns from a result as the program reads it, so that a slow reader is one more bottleneck.
// The frames behind it are under way, and skipped tells whether the one before it was skipped.
func (p *pace) answered(t trip, behind int, skipped bool) {
	now, took := time.Now(), t.arrived.Sub(t.left)
	defer func() { p.lastTook, p.lastRead, p.lastFollowed = took, now, !t.ledTheWay }()
	overdue := now.After(p.overdue(t))
	if p.lastRead.IsZero() {
		p.setBase(took)
		p.measured, p.draining = now, overdue && !t.alone
		return
	}
	p.learnBase(t, took)

	queued := p.trips.value > p.base+p.frameTime()+p.variation()/2
	baseIsOld := skipped && now.Sub(p.measured) > basesBetweenMeasures*p.base
	switch {
	case t.alone || p.draining:
	case overdue: // something has changed
		p.draining, p.gap.count = true, 0
	case queued || baseIsOld:
		p.draining = true
	}

	if p.gap.value > 0 || p.draining {
		waited := !t.ledTheWay && now.Sub(t.left) > p.base+p.slack()/8
		p.learnGap(now.Sub(later(p.lastRead, t.left)), waited, behind)
	}
}

func (p *pace) learnBase(t trip, took time.Duration) {
	// So short a trip shows that the link is quicker now, or that the model was warming up.
	outdated := took < p.base*3/4-p.frameTime()-p.variation()
	switch {
	case outdated:
		p.setBase(took)
	case t.alone:
		p.setBase(max(took, (p.base+took)/2)) // too high a base only costs age, and quicker trips lower it
	case !p.draining:
		// One great fall is no jitter, but the end of a hiccup.
		fall := min(max(p.lastTook-took, 0), p.frameTime()+p.variation()/2)
		p.jitter.add(fall, tripMemory)
		p.trips.add(took, tripMemory)
		p.base = min(p.base, p.trips.value)
	}
	if t.alone {
		p.draining, p.measured = false, t.arrived
	}
}

func (p *pace) setBase(base time.Duration) {
	p.base, p.trips = base, average{value: base, count: tripMemory}
}

// learnGap takes in the time that an answer came after the one before it.
func (p *pace) learnGap(spacing time.Duration, waited bool, behind int) {
	if waited {
		p.calm = 0
		p.gap.add(spacing, gapMemory)
		return
	}
	// The bottleneck may have been idle, so it takes that long at most.
	p.calm++
	p.gap.add(min(spacing, p.gap.value), gapMemory)
	if p.calm <= calmFrames {
		return
	}
	p.gap.value -= p.gap.value / time.Duration(2*(behind+2)) // about a third in each round trip
	if p.gap.value < p.slack() {
		p.gap = average{} // the camera is slower than that
	}
}

// average is the mean of its first samples, and then follows the latest ones.
type average struct {
	value time.Duration
	count int
}

func (a *average) add(sample time.Duration, memory int) {
	a.count = min(a.count+1, memory)
	a.value += (sample - a.value) / time.Duration(a.count)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
