package soak

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const (
	roundLength = 10 * time.Minute
	// weighable is a run whose first half fills the histories that client and venue keep, on any tier.
	weighable = 24 * time.Hour
)

// verdict is the tally of failures. It is printed last, after the pages that they can fill.
var verdict string

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // the heap is small, and collecting it is a tenth of the work
	m.Run()
	fmt.Print(verdict)
}

func TestSoak(t *testing.T) {
	first, seeds := setting(t, "SOAK_FIRST", 1, strconv.Atoi), setting(t, "SOAK_SEEDS", defaultSeeds(12), strconv.Atoi)
	length := setting(t, "SOAK_LENGTH", roundLength, time.ParseDuration)

	var (
		total   tally
		workers errgroup.Group
	)
	if deadline, ok := t.Deadline(); ok { // a client that spins stops virtual time, and the time-out would lose the tally
		defer time.AfterFunc(time.Until(deadline)-time.Second, func() { fmt.Print(total.broken(seeds)) }).Stop()
	}
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed < first+seeds; seed++ {
		workers.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { soak(t, seed, length, seeds == 1 && length >= weighable, &total) })
			return nil
		})
	}
	require.NoError(t, workers.Wait())
	t.Log(&total)
	if t.Failed() {
		verdict = total.broken(seeds)
	}
}

// The heap is the whole process's, so it is weighed only when a seed runs alone.
func TestMemoryStaysFlatThroughHoursOfFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes under the race detector")
	}
	soak(t, 2, 12*time.Hour, true, new(tally)) // a busy account, whose histories have filled well before half time
}

// defaultSeeds is a quarter of them in a short run, since each takes seconds under the race detector.
func defaultSeeds(all int) int {
	if testing.Short() {
		return all / 4
	}
	return all
}

// setting reads a positive number from the environment.
func setting[N int | time.Duration](t *testing.T, name string, otherwise N, parse func(string) (N, error)) N {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := parse(text)
	require.NoError(t, err, name)
	require.Positive(t, n, name)
	return n
}

func soak(t *testing.T, seed int, length time.Duration, weigh bool, total *tally) {
	defer func() {
		if stuck := recover(); stuck != nil { // synctest's, about goroutines that are left; the other seeds can go on
			t.Error(stuck)
		}
		if t.Failed() {
			t.Logf("goroutine order is not seeded, so repeat it several times; SOAK_TRACE=1 logs every event:\n"+
				"SOAK_FIRST=%d SOAK_SEEDS=1 SOAK_LENGTH=%v go test -run Soak -count 20 -failfast ./venue/lighter/soak", seed, length)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, uint64(seed), total)
		defer w.end()
		w.weighed = weigh
		var heap []uint64
		for left := length; left > 0 && !t.Failed(); left -= roundLength {
			w.round(min(left, roundLength))
			if weigh {
				heap = append(heap, liveHeap())
			}
		}
		if weigh && !t.Failed() {
			checkFlat(t, heap)
		}
	})
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// checkFlat compares the last two quarters of a run by their least, which leaves out what comes and goes.
func checkFlat(t *testing.T, heap []uint64) {
	n := len(heap)
	before, after := slices.Min(heap[n/2:n*3/4]), slices.Min(heap[n*3/4:])
	t.Logf("live heap: %d KiB in the third quarter, %d KiB in the last", before>>10, after>>10)
	if after > before+before/50 {
		t.Errorf("the heap grew by over 2%%; after each round it was %d", heap)
	}
}

// tally counts what the runs did, to show that the checks had something to judge.
type tally struct {
	mu       sync.Mutex
	counts   map[string]int
	failures map[rule][]uint64 // the seeds that broke each
	slowest  time.Duration     // to agree with the venue, once the faults had stopped
}

func (t *tally) add(what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += n
}

func (t *tally) failed(r rule, seed uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures == nil {
		t.failures = map[rule][]uint64{}
	}
	t.failures[r] = append(t.failures[r], seed)
}

// broken lists the rules that were broken, each with its count of seeds and the first few.
func (t *tally) broken(of int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := fmt.Sprintf("Of %d seeds, how many broke each rule, and the first of them:\n", of)
	for _, r := range sortedKeys(t.failures) {
		seeds := slices.Sorted(slices.Values(t.failures[r]))
		text += fmt.Sprintf("%9d %s %d\n", len(seeds), r, seeds[:min(len(seeds), 8)])
	}
	return text
}

func (t *tally) settled(after time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowest = max(t.slowest, after)
}

func (t *tally) String() string {
	text := fmt.Sprintf("slowest to agree with the venue: %v", t.slowest)
	for _, what := range sortedKeys(t.counts) {
		text += fmt.Sprintf("\n%9d %s", t.counts[what], what)
	}
	return text
}
