package wire

import "context"

// Full tells whether even a small packet should wait.
func (w *Writer) Full() bool { return w.full.Load() }

func (w *Writer) idle() bool { return !w.writing.Load() && !w.scheduled.Load() }

// keepsUp tells whether the link is so fast that a lent body may join those before it. They then
// share system calls and wake the peer once, and hold up what follows for a millisecond at most.
func (w *Writer) keepsUp(size int) bool {
	lent := w.lentLarge.Load() + int64(size)
	return size > maxCopied && lent <= maxLent && w.rate.takesInAMilli(lent)
}

// TryRoom is WaitRoom for a sender that has something to do before it may block.
func (w *Writer) TryRoom(size int) (Turn, bool) {
	if size <= TurnBytes {
		return nil, !w.full.Load()
	}
	select {
	case w.turn <- struct{}{}:
		if !w.halfFull.Load() && w.lentLarge.Load() == 0 && (size <= QueueBytes || w.idle()) || w.keepsUp(size) {
			return w.turn, true
		}
		w.turn.End()
	default:
	}
	return nil, false
}

// WaitRoom waits until a body of size bytes may be queued, or stop closes. The caller ends the Turn
// once it has queued. When a full queue is taken, all small senders and one large one go on, so
// that a busy sender cannot starve the others.
func (w *Writer) WaitRoom(ctx context.Context, stop <-chan struct{}, size int) (turn Turn, err error) {
	if turn, ok := w.TryRoom(size); ok {
		return turn, nil
	}
	if size > TurnBytes {
		turn, err = w.turn.Take(ctx, stop)
		if turn == nil {
			return nil, err
		}
	}
	// What is queued must be sent, so a body that takes long stays out until the link has come to it.
	if size > QueueBytes && !w.idle() && !w.keepsUp(size) {
		if w.Drained().Wait(ctx, stop) != nil && ctx.Err() != nil {
			turn.End()
			return nil, ctx.Err()
		}
	}
	waited := false
	return turn.Await(ctx, stop, func() <-chan struct{} {
		w.mu.Lock()
		if turn == nil && (waited || !w.full.Load()) || turn != nil && (waited || !w.halfFull.Load()) && w.lentLarge.Load() == 0 || w.keepsUp(size) {
			w.mu.Unlock()
			return nil
		}
		if w.room == nil {
			w.room = make(chan struct{})
		}
		room := w.room
		w.mu.Unlock()
		w.Flush(false)
		waited = true
		return room
	})
}

// wakeSenders is called with the lock held.
func (w *Writer) wakeSenders() {
	if w.room != nil {
		close(w.room)
		w.room = nil
	}
}
