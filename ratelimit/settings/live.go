package settings

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
)

// Live holds settings that can be loaded again. It is safe for concurrent use.
type Live[T any] struct {
	source   Source
	defaults func() T

	reloading sync.Mutex
	appliers  []func(T) error
	current   atomic.Pointer[T]
}

// Open loads the settings. Each load starts from a fresh defaults() or, if that is nil, from the
// zero value, so a setting that is taken out goes back to its default.
func Open[T any](from Source, defaults func() T) (*Live[T], error) {
	l := &Live[T]{source: from, defaults: defaults}
	if err := l.Reload(); err != nil {
		return nil, err
	}
	return l, nil
}

// Current returns the settings in force. Their maps and slices are shared, and must not be changed.
func (l *Live[T]) Current() T { return *l.current.Load() }

// OnReload has each later reload call apply, which must change nothing if it fails.
func (l *Live[T]) OnReload(apply func(T) error) {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	l.appliers = append(l.appliers, apply)
}

// Reload loads and validates all the settings, and only then applies them. If one function fails
// to apply them, those before it are given the old settings again, and these stay in force.
// A file that has become empty is refused with [ErrEmptyFile].
func (l *Live[T]) Reload() error {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	next := new(T)
	if l.defaults != nil {
		*next = l.defaults()
	}
	if err := load(l.source, next, l.current.Load()); err != nil {
		return err
	}
	for i, apply := range l.appliers {
		if err := apply(*next); err != nil {
			for _, restore := range l.appliers[:i] {
				err = errors.Join(err, restore(l.Current()))
			}
			return err
		}
	}
	l.current.Store(next)
	return nil
}

// ReloadOnSIGHUP reloads on each SIGHUP from now on, and gives report the result, which is nil for
// success. The function that it returns ends that, and waits for a reload that is under way.
func (l *Live[T]) ReloadOnSIGHUP(report func(error)) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer signal.Stop(hangups)
		for {
			select {
			case <-hangups:
				report(l.Reload())
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// ServeHTTP reloads on POST, and answers 204, or 422 with the error. It checks no credentials, so
// mount it behind your own.
func (l *Live[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "POST to reload the settings", http.StatusMethodNotAllowed)
		return
	}
	if err := l.Reload(); err != nil {
		http.Error(w, fmt.Sprint("the old settings stay in force: ", err), http.StatusUnprocessableEntity)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
