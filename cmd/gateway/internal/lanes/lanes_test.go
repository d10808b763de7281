package lanes

import (
	"context"
	"errors"
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/cmd/gateway/internal/wire"
)

// The property tests are seeded. Pass -rapid.seed to try others.
func init() { _ = flag.Set("rapid.seed", "1") }

var errNoRoom = errors.New("no room")

func TestAGapStopsLaterNoncesUntilItIsFilledOrOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls Lanes
		join := func(nonce int64) *Ticket { return ls.Join(wire.Send{Nonce: nonce}, 1) }
		ahead, failing, behind := join(4), join(5), join(6)
		failing.Fail(errNoRoom)
		require.NoError(t, ahead.Wait(t.Context()))
		require.ErrorIs(t, behind.Wait(t.Context()), errNoRoom)
		ahead.Left()
		ahead.Answered()
		require.ErrorIs(t, join(7).Err(), errNoRoom)

		again := join(5)
		require.True(t, again.Ready())
		again.Fail(errNoRoom)
		skipping := ls.Join(wire.Send{Nonce: 99, SkipsNonce: true}, 1)
		require.True(t, skipping.Ready())
		skipping.Fail(errNoRoom)

		time.Sleep(gapLife - 1)
		require.ErrorIs(t, join(100).Err(), errNoRoom)
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		assert.Empty(t, ls.lanes)
	})
}

func TestANonceThatIsSentAgainDoesNotWaitForADeadSocket(t *testing.T) {
	var ls Lanes
	ls.Join(wire.Send{Nonce: 5}, 1).Left()
	assert.True(t, ls.Join(wire.Send{Nonce: 5}, HTTP).Ready())
}

func TestNoSendCanOvertakeAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ls Lanes
		var waiting, flying []*Ticket
		var nonce int64
		called := func(ticket *Ticket) bool {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			return ticket.called
		}
		leave := func(t *rapid.T) {
			if len(waiting) == 0 || !called(waiting[0]) {
				return
			}
			next := waiting[0]
			require.NoError(t, next.Wait(context.Background()))
			for _, ahead := range flying {
				require.True(t, ahead.way == next.way && next.way != HTTP)
			}
			if waiting = waiting[1:]; rapid.Bool().Draw(t, "answered at once") {
				next.Answered()
			} else {
				flying = append(flying, next)
			}
			next.Left()
		}
		answer := func(*rapid.T) {
			if len(flying) > 0 {
				flying[0].Answered()
				flying = flying[1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"join": func(t *rapid.T) {
				nonce++
				waiting = append(waiting, ls.Join(wire.Send{Nonce: nonce}, Way(rapid.IntRange(0, 2).Draw(t, "way"))))
			},
			"leave": leave, "answer": answer,
			"": func(t *rapid.T) {
				for i, ticket := range waiting {
					require.False(t, i > 0 && called(ticket))
					require.False(t, i == 0 && len(flying) == 0 && !called(ticket))
				}
			},
		})
		for len(waiting)+len(flying) > 0 {
			answer(t)
			leave(t)
		}
		require.Empty(t, ls.lanes)
	})
}
