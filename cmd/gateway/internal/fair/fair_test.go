package fair

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

func TestTurnsComeInOrderAndSkipThoseWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns Turns[string]
		require.NoError(t, turns.Take(t.Context(), "a", time.Time{}))
		cancelled, cancel := context.WithCancel(t.Context())
		order := make(chan int, 2)
		for i, c := range []struct {
			ctx      context.Context
			deadline time.Time
			want     error
		}{{t.Context(), time.Time{}, nil}, {cancelled, time.Time{}, context.Canceled},
			{t.Context(), time.Now().Add(time.Second), ratelimit.ErrDeadline}, {t.Context(), time.Time{}, nil}} {
			go func() {
				if err := turns.Take(c.ctx, "a", c.deadline); assert.Equal(t, c.want, err) && err == nil {
					order <- i
					turns.Pass("a")
				}
			}()
			synctest.Wait()
		}
		cancel()
		time.Sleep(2 * time.Second)
		turns.Pass("a")
		synctest.Wait()
		assert.Equal(t, []int{0, 3}, []int{<-order, <-order})
		assert.Empty(t, turns.lines)
	})
}

func TestSharesKeepRoomOnlyForThoseWhoAsk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shares Shares
		take := func(client string, room int) (n int) {
			for n < room && shares.Allow(client, 1, func() int { return room - n - 1 }) {
				n++
			}
			return n
		}
		assert.Equal(t, 36, take("greedy", 36), "alone")
		assert.Equal(t, 1, take("modest", 1))
		assert.Equal(t, 35, take("greedy", 36), "one is kept for a client that is content")
		shares.Refused("modest", 6)
		assert.Equal(t, 30, take("greedy", 36))
		time.Sleep(61 * time.Second)
		assert.Equal(t, 36, take("greedy", 36), "the other has gone")

		for i := range 2 * maxSharers {
			shares.Refused(strconv.Itoa(i), 1)
		}
		assert.Len(t, shares.clients, maxSharers)
	})
}
