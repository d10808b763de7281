package measure

import "runtime"

// Allocs returns the allocations in each of n operations, rounded down as by package testing.
func (l Loop) Allocs(n int) (int, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := l(n)
	runtime.ReadMemStats(&after)
	return int(after.Mallocs-before.Mallocs) / n, err
}

// Heap returns the bytes that are reachable now.
func Heap() float64 {
	runtime.GC()
	runtime.GC() // the first leaves what a sync.Pool held
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
