package budget

import (
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/filelimit"
)

// A note that cannot be written, because the file is full or closed, costs only what a restart would
// have forgotten anyway. So this file drops those errors.

const (
	factKept   = 10 * time.Minute // after its process was last active
	lessonKept = 4 * time.Hour    // longer than any recovery
)

// facts are notes that a Budget renews for as long as it is in use.
type facts struct {
	mu      sync.Mutex
	byName  map[string]string
	renewAt atomic.Pointer[time.Time]
}

// Remember keeps a short fact, such as an account's L1 address, for the machine's other processes
// and the next run of this one, until ten minutes after this Budget was last used. It must be no
// secret. A Budget that has no state on disk keeps nothing.
func (b *Budget) Remember(name, value string) {
	if b.disk == nil {
		return
	}
	f := &b.disk.facts
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byName == nil {
		f.byName = map[string]string{}
		f.renewAt.Store(new(time.Now().Add(time.Minute)))
	}
	if _, known := f.byName[name]; (known || len(f.byName) < maxFacts) && b.disk.file.SetNote(name, value, factKept) == nil {
		f.byName[name] = value
	}
}

// maxFacts leaves most of the file's notes for lessons.
const maxFacts = 256

// Recall returns what some process has told [Budget.Remember], or "".
func (b *Budget) Recall(name string) string {
	if b.disk == nil {
		return ""
	}
	note, _ := b.disk.file.Note(name)
	return note.Value
}

func (f *facts) renew(file *filelimit.Store, now time.Time) {
	due := f.renewAt.Load()
	if due == nil || now.Before(*due) || !f.renewAt.CompareAndSwap(due, new(now.Add(time.Minute))) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.byName {
		if note, ok := file.Note(name); ok { // another process may know better
			f.byName[name] = note.Value
		}
		_ = file.SetNote(name, f.byName[name], factKept)
	}
}

// tierFor returns the tier to count by. One that nobody has stated yet is what the last run knew,
// since Standard's limits would leave a busy Premium account no room to cancel.
func (a *Account) tierFor(config AccountConfig, c *Config) consts.Tier {
	var last consts.Tier
	if config.Tier == 0 && last.UnmarshalText([]byte(a.budget.Recall(a.name+tierSuffix))) == nil {
		if _, err := config.Limits.resolve(last, c); err == nil {
			return last
		}
	}
	return config.Tier
}

const (
	tierSuffix   = "/tier"
	lessonSuffix = "/lesson"
)

// savedLesson is a bucket's lesson as of its latest refusal. Each process works out the recovery since.
type savedLesson struct {
	Version int   `json:"v"`
	Written int64 `json:"written"` // tells one note from the next; it is never compared with a clock
	Tier    int   `json:"tier"`
	// The learned figures, in the bucket's units, or zero for one that is as stated.
	Limit int64 `json:"limit"`
	Burst int64 `json:"burst"`
	Slots int64 `json:"slots"`

	Wary    bool          `json:"wary"`
	Repeats int           `json:"repeats"`
	Pause   time.Duration `json:"pause_ns"`
}

const lessonVersion = 1

// lessonName returns the note that the processes with this Budget's Share have for the bucket.
func (b *bucket) lessonName() string { return b.name + b.disk.share.current() + lessonSuffix }

// save writes the lesson down. It needs the pool's lock.
func (b *bucket) save(pause time.Duration) {
	if b.disk == nil {
		return
	}
	lowered := func(learned, stated int64) int64 {
		if learned < stated {
			return learned
		}
		return 0
	}
	l, stated := b.learned, b.stated
	text, _ := json.Marshal(savedLesson{ // numbers cannot fail
		lessonVersion, time.Now().UnixNano(), int(stated.tier),
		lowered(l.limit, stated.limit), lowered(l.burst, stated.burst), lowered(l.slots, stated.slots),
		b.wary, b.repeats, pause,
	})
	b.saved = string(text)
	_ = b.disk.file.SetNote(b.lessonName(), b.saved, lessonKept)
}

// recall takes over the lesson that another process, or an earlier run, has written down. It needs
// the pool's lock.
func (b *bucket) recall(now ratelimit.Instant) {
	if b.disk == nil {
		return
	}
	var saved savedLesson
	note, ok := b.disk.file.Note(b.lessonName())
	if !ok || note.Value == b.saved || json.Unmarshal([]byte(note.Value), &saved) != nil ||
		saved.Version != lessonVersion || saved.Tier != int(b.stated.tier) {
		return
	}
	within := func(learned, stated int64) int64 {
		if learned > 0 {
			return min(learned, stated)
		}
		return stated
	}
	l, stated := &b.learned, b.stated
	l.limit = max(within(saved.Limit, stated.limit), stated.floor())
	l.burst, l.slots = within(saved.Burst, stated.burst), within(saved.Slots, stated.slots)
	b.saved, b.wary, b.repeats, b.steps = note.Value, saved.Wary, max(saved.Repeats, 0), 0

	pause := saved.Pause - (lessonKept - note.Left)
	b.cooldown.Pause(now, "", pause)
	clean := pause + consts.Period
	for ; clean <= 0; clean += consts.Period {
		b.stepBack()
	}
	b.apply(now)
	b.recoverAfter(now, clean)
}

func (b *Budget) recallLessons() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bucket := range b.buckets {
		bucket.update(bucket.recall)
	}
}
