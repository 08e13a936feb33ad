package wire

import (
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// socketClock ticks the batons of all real sockets. A Go timer would do, but while one is due within
// a few milliseconds every wait for the network reprograms the hardware timer, which in a virtual
// machine takes as long as a round trip. A timerfd is programmed once for each tick.
var socketClock clock

type clock struct {
	mu      sync.Mutex
	due     []func()
	running bool
	timer   *os.File // nil until needed, and while the system refuses one
	fd      uintptr
}

// tickSource returns what has tick called once, about BatonTick later.
func tickSource(conn net.Conn, tick func()) func() {
	if onNetwork(conn) {
		return func() { socketClock.add(tick) }
	}
	return timerSource(tick)
}

func (c *clock) add(tick func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = append(c.due, tick)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *clock) run() {
	var ticks []func()
	for {
		c.mu.Lock()
		ticks, c.due = c.due, ticks[:0]
		c.running = len(ticks) > 0
		c.mu.Unlock()
		if len(ticks) == 0 {
			return
		}
		if !c.sleep() {
			time.Sleep(BatonTick)
		}
		for _, tick := range ticks {
			tick()
		}
		clear(ticks)
	}
}

func (c *clock) sleep() bool {
	const monotonic = 1
	if c.timer == nil {
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, monotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return false
		}
		c.timer, c.fd = os.NewFile(fd, "timerfd"), fd
	}
	once := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(BatonTick))}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, c.fd, 0, uintptr(unsafe.Pointer(&once)), 0, 0, 0); errno != 0 {
		return false
	}
	var expirations [8]byte
	_, err := c.timer.Read(expirations[:])
	return err == nil
}
