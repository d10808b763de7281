package fair

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSharesKeepRoomOnlyForThoseWhoAsk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shares Shares
		take := func(client string, room int) (n int) {
			for n < room && room-n > shares.Owed(client) {
				shares.Had(client, 1)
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
