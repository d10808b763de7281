package tx

import (
	"context"
	"time"
)

// moment orders events within a trader, which the clock alone cannot when they share an instant.
type moment struct {
	tick int64
	at   time.Time
}

func (t *Trader) now() moment {
	t.ticks++
	return moment{t.ticks, time.Now()}
}

// watch is something that callers can wait on, and that the audit looks up.
type watch struct {
	waiters int
	news    chan struct{} // made by the first to wait

	lookups    int
	nextLookup time.Time
}

func (w *watch) wake() {
	if w.news != nil {
		close(w.news)
		w.news = nil
	}
}

// await waits until ready, which is asked again whenever w wakes. It frees the lock meanwhile.
func (t *Trader) await(ctx context.Context, w *watch, ready func() bool) error {
	w.waiters++
	defer func() { w.waiters-- }()
	for !ready() {
		if t.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if w.news == nil {
			w.news = make(chan struct{})
		}
		news := w.news
		t.mu.Unlock()
		select {
		case <-news:
		case <-ctx.Done():
		case <-t.alive.Done():
		}
		t.mu.Lock()
	}
	return nil
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
