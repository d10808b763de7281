package tx_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestACancelGetsOutOverHTTPWhenSocketsAnswerNoSends(t *testing.T) {
	for _, fault := range []sim.Fault{{Ignore: true}, {Code: 30001, Message: "Invalid Type", OmitID: true}} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			d.venue.Intercept(func(r sim.Request) sim.Fault {
				if r.Kind == sim.Send && r.Socket != 0 {
					return fault
				}
				return sim.Fault{}
			})
			_, err := d.Cancel(d.within(30*time.Second), o)
			require.NoError(t, err)
			require.Equal(t, model.OrderCanceled, d.final(o))

			d.venue.Intercept(nil)
			time.Sleep(time.Minute + time.Second)
			d.place(d.bid())
			sends := d.venue.Log(sim.Send)
			require.NotZero(t, sends[len(sends)-1].Socket, "the socket is tried again")
		})
	}
}
