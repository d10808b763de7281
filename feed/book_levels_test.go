package feed

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The property tests are seeded. Pass -rapid.seed to try others.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestSortedLevelsMatchAMap(t *testing.T) {
	anyChange := rapid.Custom(func(t *rapid.T) change {
		return change{rankedLevel: rankedLevel{rapid.Int64Range(-40, 400).Draw(t, "rank"), rapid.Int64Range(0, 2).Draw(t, "size")}}
	})
	rapid.Check(t, func(t *rapid.T) {
		var l sortedLevels
		sizes := map[int64]int64{}
		for rank, step := int64(0), rapid.Int64Range(1, 400).Draw(t, "step"); step < 100 && rank < 400; rank += step {
			l, sizes[rank] = append(l, rankedLevel{rank, 1}), 1 // deep enough for a search to gallop
		}
		for _, changes := range rapid.SliceOfN(rapid.SliceOfN(anyChange, 0, 60), 1, 20).Draw(t, "updates") {
			for _, c := range changes {
				if sizes[c.rank] = c.size; c.size == 0 {
					delete(sizes, c.rank)
				}
			}
			var want sortedLevels
			for _, rank := range slices.Sorted(maps.Keys(sizes)) {
				want = append(want, rankedLevel{rank, sizes[rank]})
			}
			l = l.apply(slices.Clone(changes))
			require.True(t, slices.Equal(want, l), "want %v, got %v", want, l)
		}
	})
}

func TestWholeBooksKeepTheirLevelsWheneverTheyAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, updates := busyBook(rapid.IntRange(deepFrom-5, 3*deepFrom).Draw(t, "depth"), 20)
		builder := NewBookBuilder(eth)
		require.NoError(t, builder.Apply(snapshot))
		var checks []func()
		for range 40 {
			require.NoError(t, builder.Apply(rapid.SampledFrom(append(updates[:20:20], snapshot)).Draw(t, "frame")))
			whole, _ := builder.Book(0)
			copied, _ := builder.Book(1 << 20)
			check := func() {
				require.Equal(t, copied.Bids.Len(), whole.Bids.Len())
				require.Equal(t, copied.Asks.top[:topLevels], whole.Asks.top[:topLevels])
				require.True(t, slices.Equal(copied.Bids.Ticks(), whole.Bids.Ticks()) && slices.Equal(copied.Asks.Ticks(), whole.Asks.Ticks()))
				require.Equal(t, copied.Asks.level(100), whole.Asks.level(100))
			}
			if checks = append(checks, check); rapid.IntRange(0, 9).Draw(t, "read now") == 5 {
				check()
			}
		}
		for _, check := range checks {
			check()
		}
	})
}
