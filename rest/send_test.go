package rest_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func outcomes(err error) (matched []error) {
	for _, outcome := range []error{model.ErrNotSent, model.ErrRefused, model.ErrUnknown} {
		if errors.Is(err, outcome) {
			matched = append(matched, outcome)
		}
	}
	return matched
}

func TestSendsReturnHashesAndQuota(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		single, hash := r.order(1)
		receipt, err := r.SendTx(t.Context(), r.permit(), single)
		require.NoError(t, err)
		assert.Equal(t, []string{hash}, receipt.Hashes)

		a, hashA := r.order(2)
		b, hashB := r.order(3)
		receipt, err = r.SendTxBatch(t.Context(), r.permit(), []rest.Signed{a, b})
		require.NoError(t, err)
		assert.Equal(t, []string{hashA, hashB}, receipt.Hashes)
		assert.Equal(t, new(r.venue.Account(int64(me)).VolumeQuota), receipt.VolumeQuota)

		time.Sleep(time.Second)
		tx, err := r.Tx(t.Context(), hashB)
		require.NoError(t, err)
		assert.Equal(t, model.TxExecuted, tx.Status)
		assert.Nil(t, tx.Failure())
		event, err := tx.Event()
		require.NoError(t, err)
		assert.EqualValues(t, 3, event.Taker.ClientIndex)
		same, err := r.TxBySequence(t.Context(), tx.SequenceIndex)
		require.NoError(t, err)
		assert.Equal(t, tx, same)
	})
}

func TestFailedSendHasOneOutcomeAndIsNotRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		fault lightertest.Fault
		want  error
	}{
		"bad nonce":        {lightertest.Fault{Code: 21104}, model.ErrRefused},
		"refusal in a 200": {lightertest.Fault{Status: 200, Code: 21739}, model.ErrRefused},
		"throttle":         {lightertest.TooManyRequests(), model.ErrRefused},
		"firewall":         {lightertest.Challenge(), model.ErrRefused},
		"bad token":        {lightertest.Fault{Status: 401, Code: 20013}, model.ErrRefused},
		"bad gateway":      {lightertest.Fault{Status: 502}, model.ErrUnknown},
		"venue timeout":    {lightertest.Fault{Code: 29501}, model.ErrUnknown},
		"lost reply":       {lightertest.Fault{LoseReply: true}, model.ErrUnknown},
		"cut":              {lightertest.Fault{Cut: true}, model.ErrUnknown},
		"HTML in a 200":    {lightertest.Fault{Status: 200, Message: "<html>"}, model.ErrUnknown},
		"no hash":          {lightertest.Fault{Status: 200, Message: `{"code":200}`}, model.ErrUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
				r.place(1) // leaves a connection to reuse, on which net/http is readier to repeat a request
				r.venue.FailNext(lightertest.Send, 1, c.fault)
				tx, _ := r.order(2)
				_, err := r.SendTx(t.Context(), r.permit(), tx)
				assert.Equal(t, []error{c.want}, outcomes(err), "%v", err)
				assert.Equal(t, 2, r.venue.Stats().Sends)
			})
		})
	}
}

func TestSendThatNeverLeftGivesItsBudgetBack(t *testing.T) {
	simulate(t, lightertest.Config{Accounts: []lightertest.Account{{}}}, func(t *testing.T, r *rig) {
		before, _ := r.account.Headroom()
		notSent := func(_ model.Receipt, err error) {
			t.Helper()
			assert.Equal(t, []error{model.ErrNotSent}, outcomes(err), "%v", err)
			after, _ := r.account.Headroom()
			assert.Equal(t, before, after)
		}
		tx, _ := r.order(1)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		notSent(r.SendTx(cancelled, r.permit(), tx))
		notSent(r.SendTx(t.Context(), nil, tx))
		notSent(r.SendTxBatch(t.Context(), r.permit(), nil))
		notSent(r.SendTxBatch(t.Context(), r.permit(), make([]rest.Signed, 51)))
		offline := newClient(t, rest.Config{URL: r.venue.URL(), Account: r.account, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("no route")
		}})
		notSent(offline.SendTx(t.Context(), r.permit(), tx))
		assert.Zero(t, r.venue.Stats().Sends)
	})
}

func TestSendLeavesWhenNoTokenCanBeHad(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		broken := errors.New("signer is away")
		c := newClient(t, rest.Config{
			URL: r.venue.URL(), Account: r.account, Dial: r.venue.DialContext,
			Token: func(context.Context, string) (string, error) { return "", broken },
		})
		tx, _ := r.order(1)
		_, err := c.SendTx(t.Context(), r.permit(), tx)
		require.NoError(t, err)
		_, err = c.Markets(t.Context())
		assert.ErrorIs(t, err, broken)
	})
}
