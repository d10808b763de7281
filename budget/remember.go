package budget

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/filelimit"
)

// A note that cannot be written, because the file is full or closed, costs only what a restart would
// have forgotten anyway. So this file drops those errors.

const (
	factKept       = 10 * time.Minute // after its process was last active
	adaptationKept = 4 * time.Hour    // longer than any recovery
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

// maxFacts leaves most of the file's notes for saved adaptations.
const maxFacts = 256

// Recall returns what some process has told [Budget.Remember], or "".
func (b *Budget) Recall(name string) string {
	if b.disk == nil {
		return ""
	}
	note, _ := b.disk.file.Note(name)
	return note.Value
}

// AddressNote names the fact that holds an account's L1 address. A process that recalls it can charge
// the account's first send to the right limits without asking the venue.
func AddressNote(account model.AccountIndex) string {
	return fmt.Sprint("account ", account, "/l1_address")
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
func (a *Account) tierFor(config AccountConfig, cfg *Config) consts.Tier {
	var last consts.Tier
	if config.Tier == 0 && last.UnmarshalText([]byte(a.budget.Recall(a.name+tierSuffix))) == nil {
		if _, err := config.Limits.resolve(last, cfg); err == nil {
			return last
		}
	}
	return config.Tier
}

const (
	tierSuffix       = "/tier"
	adaptationSuffix = "/lesson" // as stored
)

// savedAdaptation is a bucket's adaptation as of its latest refusal. Each process works out the recovery since
// then for itself.
type savedAdaptation struct {
	Version int   `json:"v"`
	Written int64 `json:"written"` // tells one note from the next; it is never compared with a clock
	Tier    int   `json:"tier"`
	// The learned figures, in the bucket's units, or zero for one that is as stated.
	Limit int64 `json:"limit"`
	Burst int64 `json:"burst"`
	Slots int64 `json:"slots"`

	BurstCut bool          `json:"wary"`
	Repeats  int           `json:"repeats"`
	Pause    time.Duration `json:"pause_ns"`
}

const adaptationVersion = 1

// noteName returns the name of the bucket's note. Processes with the same Share use the same one.
func (b *bucket) noteName() string { return b.name + b.disk.share.current() + adaptationSuffix }

// save writes the adaptation to disk. It needs the pool's lock.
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
	text, _ := json.Marshal(savedAdaptation{ // numbers cannot fail
		adaptationVersion, time.Now().UnixNano(), int(stated.tier),
		lowered(l.limit, stated.limit), lowered(l.burst, stated.burst), lowered(l.slots, stated.slots),
		b.burstCut, b.repeats, pause,
	})
	b.saved = string(text)
	_ = b.disk.file.SetNote(b.noteName(), b.saved, adaptationKept)
}

// load adopts the adaptation that another process, or an earlier run, has saved. It needs the pool's lock.
func (b *bucket) load(now ratelimit.Instant) {
	if b.disk == nil {
		return
	}
	var saved savedAdaptation
	note, ok := b.disk.file.Note(b.noteName())
	if !ok || note.Value == b.saved || json.Unmarshal([]byte(note.Value), &saved) != nil ||
		saved.Version != adaptationVersion || saved.Tier != int(b.stated.tier) {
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
	b.saved, b.burstCut, b.repeats, b.steps = note.Value, saved.BurstCut, max(saved.Repeats, 0), 0

	pause := saved.Pause - (adaptationKept - note.Left)
	b.cooldown.Pause(now, "", pause)
	clean := pause + consts.Period
	for ; clean <= 0; clean += consts.Period {
		b.recoverOneMinute()
	}
	b.apply(now)
	b.recoverAfter(now, clean)
}

func (b *Budget) loadAdaptations() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bucket := range b.buckets {
		bucket.update(bucket.load)
	}
}
