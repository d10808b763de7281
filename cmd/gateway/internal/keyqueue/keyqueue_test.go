package keyqueue

import (
	"errors"
	"flag"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/internal/wire"
)

// The property tests are seeded. Pass -rapid.seed to try others.
func init() { _ = flag.Set("rapid.seed", "1") }

const hold = 250 * time.Millisecond

var errNoRoom = errors.New("no room")

// leave joins a queue and waits for the send's turn.
func leave(t *testing.T, qs *Queues, send request.Send, socket SocketID) (*Ticket, error) {
	ticket, _ := qs.Join(send, socket, hold)
	return ticket, ticket.Wait(t.Context(), func() {})
}

func TestAMissingNonceStopsLaterOnesUntilItIsSentOrOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues
		fail := func(send request.Send) (waited error) {
			ticket, err := leave(t, &qs, send, 1)
			ticket.Fail(errNoRoom)
			return err
		}
		require.NoError(t, fail(request.Send{Nonce: 5}))
		require.ErrorIs(t, fail(request.Send{Nonce: 6}), errNoRoom)
		require.NoError(t, fail(request.Send{Nonce: 5}), "it is sent again")
		require.NoError(t, fail(request.Send{Nonce: 99, SkipsNonce: true}))
		time.Sleep(memory - 1)
		require.ErrorIs(t, fail(request.Send{Nonce: 100}), errNoRoom)
		time.Sleep(time.Nanosecond)
		require.NoError(t, fail(request.Send{Nonce: 100}))

		time.Sleep(2 * memory)
		qs.Join(request.Send{Key: request.Key{Index: 1}}, 1, hold)
		assert.Len(t, qs.byKey, 1, "the quiet queue is forgotten")
	})
}

func TestANonceThatIsSentAgainDoesNotWaitForADeadSocket(t *testing.T) {
	var qs Queues
	qs.Join(request.Send{Nonce: 5}, 1, hold)
	_, ready := qs.Join(request.Send{Nonce: 5}, REST, hold)
	assert.True(t, ready)
}

func TestACancelThatSkipsNoncesPassesAStuckOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs Queues
		qs.Join(request.Send{Nonce: 1, SkipsNonce: true}, 1, hold)
		start := time.Now()
		_, err := leave(t, &qs, request.Send{Nonce: 2, SkipsNonce: true, Urgency: wire.Cancel}, REST)
		require.NoError(t, err)
		assert.Equal(t, stuckAfter, time.Since(start))
	})
}

func TestACancelStopsWaitingOnlyForACancelAllThatCanGoWithoutIt(t *testing.T) {
	for behind, want := range map[*request.Send]bool{
		{Nonce: 2, SkipsNonce: true, Urgency: wire.CancelAll}: true,
		{Nonce: 2, SkipsNonce: true, Urgency: wire.Cancel}:    false,
		{Nonce: 2, Urgency: wire.CancelAll}:                   false,
	} {
		var qs Queues
		interrupted := false
		cancel, _ := qs.Join(request.Send{Nonce: 1, Urgency: wire.Cancel}, REST, hold)
		require.NoError(t, cancel.Wait(t.Context(), func() { interrupted = true }))
		qs.Join(*behind, REST, hold)
		assert.Equal(t, want, interrupted, behind)
	}
}

func TestSendsLeaveInOrderAndOnlyOrdersThatCameTogetherAreHeld(t *testing.T) {
	type step struct {
		Gap, RoundTrip time.Duration
		Socket         SocketID
		Cancel         bool
	}
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		millis := func(most int, name string) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(t, name)) * time.Millisecond
		}
		return step{millis(120, "gap") / 4, millis(300, "round trip"), SocketID(rapid.IntRange(0, 2).Draw(t, "socket")), rapid.IntRange(0, 9).Draw(t, "kind") == 9}
	}), 1, 60)
	rapid.Check(t, func(rt *rapid.T) {
		script, skips := steps.Draw(rt, "script"), rapid.Bool().Draw(rt, "skips")
		synctest.Test(t, func(t *testing.T) {
			var (
				qs       Queues
				mu       sync.Mutex
				written  []int64
				all      sync.WaitGroup
				together bool
			)
			for nonce, s := range script {
				time.Sleep(s.Gap)
				synctest.Wait()
				send, most := request.Send{Nonce: int64(nonce), SkipsNonce: skips}, time.Duration(0)
				if together = together || nonce > 0 && s.Gap < minGap; s.Cancel {
					send.Urgency = wire.Cancel
				} else if together {
					most = hold + time.Duration(nonce)*minGap
				}
				all.Go(func() {
					start := time.Now()
					ticket, err := leave(t, &qs, send, s.Socket)
					assert.NoError(t, err)
					assert.LessOrEqual(t, time.Since(start), most)
					mu.Lock()
					written = append(written, send.Nonce)
					mu.Unlock()
					ticket.Sent()
					time.Sleep(s.RoundTrip)
					ticket.Answered()
				})
			}
			all.Wait()
			assert.True(t, slices.IsSorted(written), written)
		})
	})
}
