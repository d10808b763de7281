package feed

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ws"
)

func BenchmarkBookUpdate(b *testing.B) {
	for _, n := range []int{2, 20, 2000, 20_000} {
		b.Run(fmt.Sprint(n, " levels"), func(b *testing.B) {
			snapshot, updates := busyBook(max(n, 1000), n)
			book := NewBookBuilder(eth)
			require.NoError(b, book.Apply(snapshot))
			for i := 0; b.Loop(); i++ {
				if err := book.Apply(updates[i%len(updates)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkCopies takes one update of 20 levels from each socket that holds the book.
func BenchmarkCopies(b *testing.B) {
	for copies := 1; copies <= maxCopies; copies++ {
		b.Run(fmt.Sprint(copies), func(b *testing.B) {
			snapshot, updates := busyBook(1000, 20)
			m := &merger{recorders: new(recorderSet), redundant: copies > 1}
			m.add(states(bookDecoder(eth)))
			for i := range copies {
				m.receive(input{Frame: ws.Parse(snapshot), copy: i})
			}
			for n := 0; b.Loop(); n++ {
				for i := range copies {
					m.receive(input{Frame: ws.Parse(updates[n%len(updates)]), copy: i})
				}
			}
			require.Equal(b, Live, m.status.State)
		})
	}
}

func BenchmarkBookSnapshot(b *testing.B) {
	for _, n := range []int{2000, 20_000} {
		b.Run(fmt.Sprint(n, " levels"), func(b *testing.B) {
			snapshot, _ := busyBook(n/2, 2)
			book := NewBookBuilder(eth)
			for b.Loop() {
				if err := book.Apply(snapshot); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkTrades(b *testing.B) {
	for _, n := range []int{1, 100} {
		b.Run(fmt.Sprint(n, " trades"), func(b *testing.B) {
			frame, d, trades := tradeFrame(n), tradeDecoder{market: &eth}, make([]Trade, 0, n)
			for b.Loop() {
				d.seen = tradeDedup{}
				if got, err := d.decode(input{Frame: ws.Parse(frame)}, trades); len(got) != n {
					b.Fatal(err)
				}
			}
		})
	}
}
