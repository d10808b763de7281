package feed_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// served is what a feed or a replay gave, by channel.
type served struct {
	books     map[string][]string // the states, in order
	trades    map[string][]string // with errors in place
	rotations map[int64]bool
	errs      []error // of a recording as a whole
}

func newServed() *served {
	return &served{books: map[string][]string{}, trades: map[string][]string{}, rotations: map[int64]bool{}}
}

func (s *served) addBook(channel string, b *feed.Book, err error) {
	state := "stale"
	if err == nil {
		state = fmt.Sprint(b.Nonce, b.UpdatedAt.UnixMicro(), b.Bids.Ticks(), b.Asks.Ticks())
	}
	s.books[channel] = slices.Compact(append(s.books[channel], state))
}

func (s *served) addTrade(channel string, t *feed.Trade, err error) {
	event := "stale"
	if err == nil {
		event = fmt.Sprint(t.ID, t.Ticks, t.Replayed, t.Received.UnixNano())
	}
	s.trades[channel] = append(s.trades[channel], event)
}

func (s *served) replay(r io.Reader) *served {
	for p, err := range feed.Replay(r) {
		switch {
		case p.Channel == "":
			s.errs = append(s.errs, err)
		case strings.HasPrefix(p.Channel, "order_book"):
			s.addBook(p.Channel, p.Book, err)
		case err != nil && s.rotations[p.At.UnixNano()]: // a file that begins while a channel is stale says so again
		case strings.HasPrefix(p.Channel, "trade"):
			s.addTrade(p.Channel, p.Trade, err)
		}
	}
	return s
}

func requireSubsequence(t *testing.T, whole, part []string) {
	t.Helper()
	for _, want := range part {
		i := slices.Index(whole, want)
		require.GreaterOrEqual(t, i, 0, "%s is missing", want)
		whole = whole[i+1:]
	}
	require.Empty(t, whole, "they must end alike")
}

func TestReplayEqualsWhatWasServed(t *testing.T) {
	for seed := range uint64(12) {
		cfg := rough(3, seed)
		cfg.BookRate, cfg.TradeRate, cfg.BookBatch, cfg.Depth = 1, 0.5, 50*time.Millisecond, 3
		run(t, cfg, func(t *testing.T, r *rig) {
			var (
				live, played = newServed(), newServed()
				mu           sync.Mutex
				reading      sync.WaitGroup
				files        = []*bytes.Buffer{{}}
			)
			recorder := r.Record(files[0])
			for _, m := range r.markets {
				book, trades := r.Book(m), r.Trades(m)
				reading.Go(func() {
					for b, err := range book.Updates(t.Context()) {
						mu.Lock()
						live.addBook(fmt.Sprint("order_book/", m.ID), &b, err)
						mu.Unlock()
					}
				})
				reading.Go(func() {
					for trade, err := range trades.Updates(t.Context()) {
						mu.Lock()
						live.addTrade(fmt.Sprint("trade/", m.ID), &trade, err)
						mu.Unlock()
					}
				})
			}
			random := rand.New(rand.NewPCG(seed, 0))
			for range 20 {
				pass(time.Duration(random.IntN(15_000)) * time.Millisecond)
				if sockets := r.venue.Sockets(); random.IntN(2) == 0 && len(sockets) > 0 {
					hurt(random, sockets[random.IntN(len(sockets))])
				} else {
					played.rotations[time.Now().UnixNano()] = true
					files = append(files, new(bytes.Buffer))
					require.NoError(t, recorder.Rotate(files[len(files)-1]))
				}
			}
			r.venue.SetActivity(0, 0)
			pass(2 * time.Minute)
			r.Close()
			reading.Wait()
			require.NoError(t, recorder.Close())

			for _, file := range files {
				played.replay(file) // each alone
			}
			require.Empty(t, played.errs)
			for channel, trades := range live.trades {
				require.Equal(t, trades, played.trades[channel], "seed %d", seed)
			}
			for channel, books := range live.books {
				requireSubsequence(t, played.books[channel], books) // a live consumer may skip states
				assert.Greater(t, len(books), len(played.books[channel])/2)
			}
		}, func(c *feed.Config) { c.Redundant, c.PerSocket = seed%3 > 0, 4 })
	}
}

func TestHandoverLeavesNoMarkOnAReplayedBook(t *testing.T) {
	run(t, busy, func(t *testing.T, r *rig) {
		var file bytes.Buffer
		recorder := r.Record(&file)
		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
		r.venue.Sockets()[0].Shutdown(5 * time.Second)
		pass(10 * time.Second)
		require.NoError(t, recorder.Close())
		books := newServed().replay(&file).books["order_book/0"]
		assert.Greater(t, len(books), 100)
		assert.NotContains(t, books, "stale")
	})
}

// recorded returns a recording that began with a book already live, and has ten updates of it.
func recorded(t *testing.T) (text string) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
		var file strings.Builder
		recorder := r.Record(&file)
		for range 10 {
			r.venue.Step(0)
			pass(time.Second)
		}
		require.NoError(t, recorder.Close())
		require.NoError(t, recorder.Close())
		require.ErrorIs(t, recorder.Rotate(io.Discard), feed.ErrClosed)
		text = file.String()
	})
	return text
}

func TestTornLastLineCostsOnlyItself(t *testing.T) {
	text := recorded(t)
	whole := newServed().replay(strings.NewReader(text)).books["order_book/0"]
	require.Len(t, whole, 11)
	for _, lost := range []int{2, 100} {
		torn := text[:len(text)-lost]
		played := newServed().replay(strings.NewReader(torn))
		assert.Equal(t, whole[:10], played.books["order_book/0"])
		require.Len(t, played.errs, 1)
		require.ErrorIs(t, played.errs[0], feed.ErrBadLine)

		appended := newServed().replay(strings.NewReader(torn + text))
		assert.Equal(t, slices.Concat(whole[:10], whole), appended.books["order_book/0"])
	}
	saved := newServed().replay(strings.NewReader("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n\r\n")))
	assert.Equal(t, whole, saved.books["order_book/0"])
	assert.Empty(t, saved.errs)
}

func TestRecordingPlaysAfterAnotherToolRewroteIt(t *testing.T) {
	text, rewritten := recorded(t), new(bytes.Buffer)
	for line := range strings.Lines(text) {
		var fields map[string]json.RawMessage // which are written in order of their keys
		require.NoError(t, json.Unmarshal([]byte(line), &fields))
		spaced, err := json.MarshalIndent(fields, "", " ")
		require.NoError(t, err)
		rewritten.Write(append(bytes.ReplaceAll(spaced, []byte("\n"), nil), '\n'))
	}
	played := newServed().replay(rewritten)
	assert.Empty(t, played.errs)
	assert.Equal(t, newServed().replay(strings.NewReader(text)).books, played.books)
}

func TestWhatIsNotARecordingIsRefused(t *testing.T) {
	for _, text := range []string{strings.Replace(recorded(t), `"version":1`, `"version":2`, 1), `{"at":null}`, "a,b\n1,2\n", strings.Repeat("x", 1<<20)} {
		played := newServed().replay(strings.NewReader(text))
		require.Len(t, played.errs, 1)
		require.ErrorIs(t, played.errs[0], feed.ErrNotRecording)
		assert.Empty(t, played.books)
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestRecorderThatFallsBehindSaysSoAndStartsAfresh(t *testing.T) {
	run(t, busy, func(t *testing.T, r *rig) {
		var file bytes.Buffer
		book := r.Book(r.markets[0])
		recorder := r.Record(writerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Until(r.start.Add(10 * time.Second)))
			return file.Write(p)
		}))
		pass(20 * time.Second)
		r.venue.SetActivity(0, 0)
		pass(time.Second)
		require.NoError(t, recorder.Close())

		live, played := newServed(), newServed().replay(&file)
		live.addBook("order_book/0", &values(t, book)[0], nil)
		assert.Equal(t, []error{feed.ErrOverflow}, played.errs)
		assert.NotContains(t, played.books["order_book/0"], "stale")
		requireSubsequence(t, played.books["order_book/0"], live.books["order_book/0"])
	}, func(c *feed.Config) { c.Buffer = 2 })
}

func TestWriterThatFailsIsReported(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		full, notices := errors.New("the disk is full"), r.Notices()
		recorder := r.Record(writerFunc(func([]byte) (int, error) { return 0, full }))
		assert.Equal(t, []feed.NoticeKind{feed.RecordingFailed}, kinds(values(t, notices)))
		require.ErrorIs(t, recorder.Rotate(io.Discard), full)
		require.NoError(t, recorder.Close())
	})
}

func TestFramesWithLineBreaksOrBadSyntaxAreRecordedOnOneLine(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Raw("market_stats/0").WaitLive(t.Context()))
		var file bytes.Buffer
		recorder := r.Record(&file)
		for _, value := range []string{`"<a>" `, "[1,\r\n2]", "[1,\n"} {
			r.send(`{"channel":"market_stats:0","x":` + value + `,"type":"update/market_stats"}`)
		}
		require.NoError(t, recorder.Close())
		var got []string
		for p, err := range feed.Replay(&file) {
			require.NoError(t, err)
			got = append(got, strings.TrimSuffix(strings.TrimPrefix(string(p.Frame.Data), `{"channel":"market_stats:0","x":`), `,"type":"update/market_stats"}`))
		}
		assert.Equal(t, []string{`"<a>" `, "[1,2]", "[1,\n"}, got)
	})
}
