package redislimit_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

// inParallel calls do for each number below n, from enough goroutines to fill the round trips.
func inParallel(n int, do func(i int)) {
	const goroutines = 128
	var all sync.WaitGroup
	for first := range goroutines {
		all.Go(func() {
			for i := first; i < n; i += goroutines {
				do(i)
			}
		})
	}
	all.Wait()
}

// It is not parallel, since it measures the heap.
func TestBucketKeepsNothingForEachRequest(t *testing.T) {
	const requests = 50_000
	gate := share(t, open(t, redistest.Start(t).URL()), "bucket", ratelimit.NewBucket(ratelimit.PerDay(3*requests)))
	heapAfter := func(requests int) int64 {
		inParallel(requests, func(int) { assert.True(t, gate.Allow()) })
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(requests / 10)
	assert.Less(t, heapAfter(requests)-before, int64(8*requests))
}

func TestRollbackToABucketGivesBackOnlyWhatHasNotRefilled(t *testing.T) {
	_, a, b := pair(t)
	q := ratelimit.Quota{Limit: 2, Period: 2 * time.Second, Burst: 100}
	spender, other := share(t, a, "bucket", ratelimit.NewBucket(q)), share(t, b, "bucket", ratelimit.NewBucket(q))
	start, early := time.Now(), spender.take(10)
	spender.take(50)
	time.Sleep(q.Period + 100*time.Millisecond)
	late := spender.take(5)
	early.Rollback()
	late.Rollback()
	spender.remaining()
	if left := other.remaining(); time.Since(start) < 2*q.Period { // or a slow machine has let it step again
		assert.EqualValues(t, 50, left)
	}
}

func TestKeysThatAreNotInUseAreRestoredToo(t *testing.T) {
	const keys = 10_000 // more than a Store keeps at hand
	server, a, b := pair(t)
	limiter := func() ratelimit.Limiter { return ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerDay(10)) }
	spender, other := share(t, a, "calls", limiter()), share(t, b, "calls", limiter())
	inParallel(keys, func(i int) { assert.True(t, spender.For(fmt.Sprint(i), int64(1+i%9)).Allow()) })
	client := admin(t, server)
	restored := func() bool { // counting first, since listing them at each poll would starve the restore
		return client.DBSize(t.Context()).Val() >= 2*keys && len(client.Keys(t.Context(), "*:log").Val()) == keys
	}
	eventually(t, "every release is heard", restored)
	spender.remaining()

	require.NoError(t, client.FlushAll(t.Context()).Err())
	eventually(t, "every key is back", restored)
	other.comesTo(10)
	inParallel(keys, func(i int) {
		left, err := b.Remaining(t.Context(), other.limit, fmt.Sprint(i))
		if assert.NoError(t, err) {
			assert.EqualValues(t, 9-i%9, left)
		}
	})
}
