package ws_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

const inFlight = "ip/frames/in-flight"

// ask makes a request, and returns what Done has been told.
func (r *rig) ask(ctx context.Context, c *ws.Conn, req ws.Request) *journal[error] {
	answers := new(journal[error])
	req.Done = answers.add
	require.NoError(r.t, c.Request(ctx, req))
	return answers
}

func (r *rig) subscribe(c *ws.Conn, channel string) *journal[error] {
	return r.ask(r.t.Context(), c, ws.Request{Channel: channel})
}

// faults gives each channel's first request a fault.
func (r *rig) faults(byChannel map[string]sim.Fault) {
	r.venue.Intercept(func(req sim.Request) sim.Fault {
		defer delete(byChannel, req.Name)
		return byChannel[req.Name]
	})
}

func only(t *testing.T, answers *journal[error]) error {
	t.Helper()
	require.Len(t, answers.all(), 1)
	return answers.all()[0]
}

func code(t *testing.T, answers *journal[error]) consts.Code {
	t.Helper()
	var refusal *model.Error
	require.ErrorAs(t, only(t, answers), &refusal)
	return refusal.Code
}

func TestEachAnswerReachesItsRequest(t *testing.T) {
	run(t, sim.Config{AckMedian: time.Second}, func(t *testing.T, r *rig) {
		c := r.dial()
		first, second := r.subscribe(c, "trade/0"), r.subscribe(c, "trade/0")
		private, unknown := r.subscribe(c, "account_orders/0/100"), r.subscribe(c, "trade/999")
		leave := r.ask(t.Context(), c, ws.Request{Channel: "trade/0", Unsubscribe: true})
		stranger := r.ask(t.Context(), c, ws.Request{Channel: "trade/1", Unsubscribe: true})
		assert.EqualValues(t, 6, r.used(inFlight))

		pass(9 * time.Second)
		assert.Zero(t, r.used(inFlight))
		pass(time.Minute)
		require.NoError(t, only(t, first))
		require.NoError(t, only(t, leave))
		assert.Equal(t, consts.CodeAlreadySubscribed, code(t, second))
		assert.Equal(t, consts.CodeNotSubscribed, code(t, stranger))
		assert.Equal(t, consts.CodeBadParam, code(t, private))
		assert.Equal(t, consts.CodeBadChannel, code(t, unknown))
	})
}

func TestChannelStaysTextInItsFrame(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		const odd = `x","type":"unsubscribe`
		r.subscribe(r.dial(), odd)
		pass(0)
		assert.Equal(t, odd, r.venue.Log(sim.Subscribe)[0].Name)
	})
}

func TestNamelessErrorFreesASlotAtOnceAndBlamesOnlyWhenCertain(t *testing.T) {
	run(t, sim.Config{Latency: time.Millisecond}, func(t *testing.T, r *rig) {
		c := r.dial()
		r.faults(map[string]sim.Fault{"trade/0": {Delay: 5 * time.Second}})
		slow, unknown := r.subscribe(c, "trade/0"), r.subscribe(c, "trade/999")
		pass(time.Second)
		assert.EqualValues(t, 1, r.used(inFlight))
		assert.Empty(t, append(slow.all(), unknown.all()...))

		pass(5 * time.Second)
		require.NoError(t, only(t, slow))
		assert.Equal(t, consts.CodeBadChannel, code(t, unknown))
		assert.Zero(t, r.used(inFlight))
	})
}

func TestNamelessErrorIsNotPinnedOnAnIgnoredRequest(t *testing.T) {
	for _, channels := range [][]string{{"trade/0", "trade/999"}, {"trade/999", "trade/0"}} {
		run(t, sim.Config{Latency: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
			c := r.dial()
			r.faults(map[string]sim.Fault{"trade/0": {Ignore: true}})
			first := r.subscribe(c, channels[0])
			pass(time.Millisecond)
			second := r.subscribe(c, channels[1])
			pass(10 * time.Second)
			require.ErrorIs(t, only(t, first), ws.ErrUnanswered)
			require.ErrorIs(t, only(t, second), ws.ErrUnanswered)
			assert.Zero(t, r.used(inFlight))
		})
	}
}

func TestLateNamelessErrorIsNotPinnedOnALaterRequest(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		c := r.dial()
		r.faults(map[string]sim.Fault{"trade/999": {Delay: 12 * time.Second}, "trade/0": {Delay: 5 * time.Second}})
		r.subscribe(c, "trade/999")
		pass(11 * time.Second)
		valid := r.subscribe(c, "trade/0")
		pass(10 * time.Second)
		require.NotErrorIs(t, only(t, valid), model.ErrRefused)
	})
}

func TestThrottledRequestIsResentAfterThePause(t *testing.T) {
	for _, fault := range []sim.Fault{sim.TooManyMessages(), sim.TooManyInflight()} {
		run(t, sim.Config{}, func(t *testing.T, r *rig) {
			c, tokens := r.dial(), 0
			r.faults(map[string]sim.Fault{"trade/0": fault})
			answers := r.ask(t.Context(), c, ws.Request{Channel: "trade/0", Token: func(context.Context) (string, error) {
				tokens++
				return fmt.Sprint("token ", tokens), nil
			}})
			pass(time.Minute)
			require.NoError(t, only(t, answers))
			log := r.venue.Log(sim.Subscribe)
			require.Len(t, log, 2)
			assert.GreaterOrEqual(t, log[1].At.Sub(log[0].At), time.Second)
			assert.Equal(t, "token 2", log[1].Token)
			assert.EqualValues(t, 1, r.budget.Refusals())
		})
	}
}

func TestThrottledRequestIsNotResentOnceWithdrawnOrOvertaken(t *testing.T) {
	run(t, sim.Config{Latency: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
		c := r.dial()
		r.faults(map[string]sim.Fault{"trade/0": sim.TooManyMessages(), "trade/1": sim.TooManyMessages()})
		ctx, withdraw := context.WithCancel(t.Context())
		withdrawn, overtaken := r.ask(ctx, c, ws.Request{Channel: "trade/0"}), r.subscribe(c, "trade/1")
		r.ask(t.Context(), c, ws.Request{Channel: "trade/1", Unsubscribe: true})
		withdraw()
		pass(time.Minute)
		require.ErrorIs(t, only(t, withdrawn), model.ErrNotSent)
		require.ErrorIs(t, only(t, overtaken), model.ErrNotSent)
		assert.Empty(t, r.venue.Subscriptions())
	})
}

func TestFailedTokenCostsNothing(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		away := errors.New("the signer is away")
		err := r.dial().Request(t.Context(), ws.Request{Token: func(context.Context) (string, error) { return "", away }})
		require.ErrorIs(t, err, model.ErrNotSent)
		require.ErrorIs(t, err, away)
		assert.Zero(t, r.used("ip/frames")+r.used(inFlight))
	})
}

func TestDeadSocketKeepsItsSlotsUntilTheirDeadline(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		c := r.dial()
		r.venue.FailNext(sim.Subscribe, 35, sim.Fault{Ignore: true})
		var answers *journal[error]
		for range 35 {
			answers = r.subscribe(c, "height")
		}
		time.AfterFunc(time.Second, r.venue.CutSockets)
		require.ErrorIs(t, c.Request(t.Context(), ws.Request{Channel: "height"}), model.ErrNotSent)
		<-c.Done()

		pass(9*time.Second - time.Nanosecond)
		assert.EqualValues(t, 35, r.used(inFlight))
		pass(time.Nanosecond)
		assert.Zero(t, r.used(inFlight))
		require.ErrorIs(t, only(t, answers), ws.ErrClosed)
	})
}
