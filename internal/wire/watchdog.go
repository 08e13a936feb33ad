package wire

import (
	"fmt"
	"sync"
	"time"
)

// Activity is what a Watchdog has seen of its connection.
type Activity struct {
	// Silence is how long the reader has waited without getting a byte.
	Silence time.Duration
	// Idle is how long nothing has been written, or up to one period less.
	Idle time.Duration
	// Heard says that bytes came since the last report.
	Heard bool
	// Delivered counts the bytes that the far side has taken since the last report.
	Delivered uint64
}

// WatchdogConfig sets a Watchdog's limits and hooks. The hooks run on its timer, under no lock.
type WatchdogConfig struct {
	// Period is the longest time between two reports.
	Period time.Duration
	Report func(Activity)
	// Stalled is called when a packet under way gets no byte for StallTimeout, or when bytes wait
	// to leave for that long while the peer gives no sign of life.
	StallTimeout time.Duration
	Stalled      func(error)
}

// Watchdog tells a slow connection from a dead one. The client's link and the server's connection
// each have one. It looks at counters from a timer, so reads and writes pay almost nothing for it,
// and it needs no deadlines, which a carrier need not have.
type Watchdog struct {
	reader *Reader
	writer *Writer

	mu         sync.Mutex
	config     WatchdogConfig
	timer      *time.Timer // nil once stopped
	written    sample
	delivered  sample
	busyAt     time.Duration // when the reader was last seen not to wait for data
	reportedAt time.Duration
	unackedAt  time.Duration // since when the system has had bytes on their way, as far as was seen
}

// sample is a counter, and when it was last seen to change.
type sample struct {
	value uint64
	at    time.Duration
}

func (s *sample) update(value uint64, now time.Duration) {
	if value != s.value {
		*s = sample{value, now}
	}
}

// Start begins to watch the reader and the writer of one connection.
func (d *Watchdog) Start(r *Reader, w *Writer, config WatchdogConfig) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := Now()
	d.reader, d.writer, d.config = r, w, config
	d.written.at, d.delivered.at, d.busyAt, d.unackedAt = now, now, now, now
	d.timer = time.AfterFunc(d.untilReport(now), d.look)
}

// Quicken makes the period no longer than period.
func (d *Watchdog) Quicken(period time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil && period < d.config.Period {
		d.config.Period = period
		d.timer.Reset(0)
	}
}

// Stop ends the watch, whose timer would keep the connection in memory.
func (d *Watchdog) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

// untilReport is rounded on a real socket, so that the idle links of a process wake it together.
func (d *Watchdog) untilReport(now time.Duration) time.Duration {
	period := min(d.config.Period, d.config.StallTimeout/3)
	if !onNetwork(d.writer.conn) {
		return period
	}
	return (now + period).Round(period/8) - now
}

// observe brings the samples up to date, and returns how long bytes have waited to leave with none
// of them taken. The caller holds the lock.
func (d *Watchdog) observe(now time.Duration) (stuck time.Duration) {
	if !d.reader.waiting.Load() {
		d.busyAt = now
	}
	d.written.update(d.writer.written.Load(), now)
	// A socket takes no write until a third of its buffer, which may be megabytes, has drained.
	// Where the system says what the peer has taken meanwhile, that tells more.
	progress := sendProgress(d.writer.conn, d.written.value)
	if !progress.unacked {
		d.unackedAt = now
	}
	stuck = d.writer.blocked.elapsed()
	d.delivered.update(progress.delivered, now)
	if progress.known {
		stuck = min(max(stuck, now-d.unackedAt-d.config.Period), now-d.delivered.at)
	}
	return stuck
}

func (d *Watchdog) heardAt() time.Duration { return time.Duration(d.reader.heardAt.Load()) }

// Unread is how long bytes have waited to leave with none of them taken, whatever the peer has sent.
func (d *Watchdog) Unread() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.observe(Now())
}

// Quiet is how long no byte has been seen to move in either direction. undelivered says that the
// system still holds some for the peer.
func (d *Watchdog) Quiet() (quiet time.Duration, undelivered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := Now()
	d.observe(now)
	return now - max(d.heardAt(), d.delivered.at), sendProgress(d.writer.conn, 0).queued
}

func (d *Watchdog) look() {
	d.mu.Lock()
	if d.timer == nil {
		d.mu.Unlock()
		return
	}
	now, config, before := Now(), d.config, d.delivered.value
	sending := d.observe(now)
	sending = min(sending, now-d.heardAt())
	receiving := d.reader.StalledFor()
	activity := Activity{
		Heard:   d.heardAt() > d.reportedAt,
		Silence: now - max(d.heardAt(), d.busyAt), Idle: now - d.written.at, Delivered: d.delivered.value - min(before, d.delivered.value),
	}
	d.reportedAt = now
	if left := config.StallTimeout - max(sending, receiving); left > 0 {
		d.timer.Reset(min(left, d.untilReport(now)))
	}
	d.mu.Unlock()

	switch {
	case receiving >= config.StallTimeout:
		config.Stalled(fmt.Errorf("%w: a packet stopped arriving for %v", ErrStalled, config.StallTimeout))
	case sending >= config.StallTimeout:
		config.Stalled(fmt.Errorf("%w: it read nothing for %v", ErrStalled, config.StallTimeout))
	default:
		config.Report(activity)
	}
}

// progress is what has become of the bytes written to a connection.
type progress struct {
	known     bool   // the system told; otherwise all that was written counts as delivered
	delivered uint64 // changes as the peer takes bytes
	queued    bool   // a TCP socket still holds some
	unacked   bool   // and the peer's system has not answered for them
}
