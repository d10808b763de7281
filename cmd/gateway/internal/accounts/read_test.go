package accounts

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
)

// A read that has been admitted takes room before it stops waiting, so for a moment it counts twice.
func TestABurstThatFitsStillDoesWhileItsReadsAreLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := budget.New(budget.Config{})
		require.NoError(t, err)
		d, err := New(b, false, "", nil, Config{}, zerolog.Nop())
		require.NoError(t, err)
		defer d.Close()
		read := d.Read(t.Context(), "bot", wire.Token{}, consts.Account)
		released := func(reads int) int {
			left := make(chan bool, reads)
			for range reads {
				defer read.Waiting(func() {
					b.Anonymous().Record(consts.Account)
					left <- true
				})()
			}
			time.Sleep(2 * consts.Period)
			return len(left)
		}
		assert.Equal(t, 56, released(56))
		assert.Zero(t, released(57), "this is another burst, and too large")
	})
}
