package wire

import (
	"fmt"
	"net"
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
	ask    func(conn net.Conn, written uint64) progress // sendProgress, but for tests

	mu         sync.Mutex
	config     WatchdogConfig
	timer      *time.Timer // nil once stopped
	written    sample
	delivered  sample
	busyAt     time.Duration // when the reader was last seen not to wait for data
	reportedAt time.Duration
	unackedAt  time.Duration // since when the system has had bytes on their way, as far as was seen
	dueAt      time.Duration // when the timer should fire
	wokeAt     time.Duration // when the process was last found to have been paused

	// Some systems, such as gVisor, have the counter of acknowledged bytes and leave it as it is.
	firstCount    uint64
	countMoves    bool
	bufferedUntil time.Duration // without that counter, until when a socket may still hold what was written
}

// Transit is how long bytes could take on the slowest link that is allowed for.
func Transit(bytes uint64) time.Duration {
	const slowestByte = time.Second / 4000
	return time.Duration(min(bytes, 1<<30)) * slowestByte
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
	d.wokeAt, d.bufferedUntil = now, now
	if d.ask == nil {
		d.ask = sendProgress
	}
	d.firstCount = d.ask(w.conn, 0).delivered
	d.dueAt = now + d.untilReport(now)
	d.timer = time.AfterFunc(d.dueAt-now, d.look)
}

// Quicken makes the period no longer than period.
func (d *Watchdog) Quicken(period time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil && period < d.config.Period {
		d.config.Period = period
		d.dueAt = min(d.dueAt, Now())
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

func (d *Watchdog) period() time.Duration { return min(d.config.Period, d.config.StallTimeout/3) }

// untilReport is rounded on a real socket, so that the idle links of a process wake it together.
func (d *Watchdog) untilReport(now time.Duration) time.Duration {
	period := d.period()
	if !onNetwork(d.writer.conn) {
		return period
	}
	return (now + period).Round(period/8) - now
}

// noticePause starts every wait anew if the timer is long overdue. The process was then not running, as
// in a paused virtual machine: it has neither read what came nor asked for more, so the peer is not to blame.
func (d *Watchdog) noticePause(now time.Duration) {
	const jitter = 50 * time.Millisecond // of a busy scheduler
	if d.timer != nil && now-d.dueAt > max(d.period()/4, jitter) {
		d.wokeAt, d.dueAt = now, now
	}
}

// progress is sendProgress, unless that rests on a counter that has never moved.
func (d *Watchdog) progress() progress {
	p := d.ask(d.writer.conn, d.written.value)
	d.countMoves = d.countMoves || p.counted && p.delivered != d.firstCount
	if p.counted && !d.countMoves {
		return progress{delivered: d.written.value}
	}
	return p
}

// observe brings the samples up to date, and returns how long bytes have waited to leave with none
// of them taken. The caller holds the lock.
func (d *Watchdog) observe(now time.Duration) (stuck time.Duration) {
	d.noticePause(now)
	if !d.reader.waiting.Load() {
		d.busyAt = now
	}
	written := d.writer.written.Load()
	if fresh := written - d.written.value; fresh > 0 {
		d.bufferedUntil = min(max(d.bufferedUntil, now)+Transit(fresh), now+d.config.StallTimeout)
	}
	d.written.update(written, now)
	// A socket takes no write until a third of its buffer, which may be megabytes, has drained.
	// Where the system says what the peer has taken meanwhile, that tells more.
	progress := d.progress()
	if !progress.unacked {
		d.unackedAt = now
	}
	stuck = d.writer.blocked.elapsed()
	d.delivered.update(progress.delivered, now)
	if progress.known {
		stuck = min(max(stuck, now-d.unackedAt-d.config.Period), now-d.delivered.at)
	}
	return min(stuck, now-d.wokeAt)
}

// HeardAt is when a read last brought data, by Now.
func (r *Reader) HeardAt() time.Duration { return time.Duration(r.heardAt.Load()) }

// Awake is how long the watch has run since it began, or since the process was last paused. A peer is to
// blame for no more of a wait than that.
func (d *Watchdog) Awake() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := Now()
	d.noticePause(now)
	return now - d.wokeAt
}

// Unread is how long bytes have waited to leave with none of them taken, whatever the peer has sent.
func (d *Watchdog) Unread() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.observe(Now())
}

// Quiet is how long no byte has been seen to move in either direction. undelivered says that the
// system still holds some for the peer. Where it does not tell, a TCP socket's bytes count as moving
// for as long as they could take, and quiet may be negative.
func (d *Watchdog) Quiet() (quiet time.Duration, undelivered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := Now()
	d.observe(now)
	movedAt, progress := max(d.reader.HeardAt(), d.delivered.at, d.wokeAt), d.progress()
	if _, buffers := underLayers(d.writer.conn).(*net.TCPConn); buffers && !progress.known {
		movedAt = max(movedAt, d.bufferedUntil)
	}
	return now - movedAt, progress.queued
}

func (d *Watchdog) look() {
	d.mu.Lock()
	if d.timer == nil {
		d.mu.Unlock()
		return
	}
	now, config, before := Now(), d.config, d.delivered.value
	sending := d.observe(now)
	sending = min(sending, now-d.reader.HeardAt())
	receiving := min(d.reader.StalledFor(), now-d.wokeAt)
	activity := Activity{
		Heard:   d.reader.HeardAt() > d.reportedAt,
		Silence: now - max(d.reader.HeardAt(), d.busyAt, d.wokeAt), Idle: now - d.written.at, Delivered: d.delivered.value - min(before, d.delivered.value),
	}
	d.reportedAt = now
	if left := config.StallTimeout - max(sending, receiving); left > 0 {
		d.dueAt = now + min(left, d.untilReport(now))
		d.timer.Reset(d.dueAt - now)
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
	counted   bool   // delivered is a counter of the system's own
	delivered uint64 // changes as the peer takes bytes
	queued    bool   // a TCP socket still holds some
	unacked   bool   // and the peer's system has not answered for them
}
