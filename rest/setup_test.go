package rest_test

import (
	"context"
	"io"
	"iter"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

const me model.AccountIndex = 100 // the simulator's first account

var dec = decimal.RequireFromString

func newBudget(t testing.TB) *budget.Budget {
	b, err := budget.New(budget.Config{})
	require.NoError(t, err)
	return b
}

func newClient(t testing.TB, cfg rest.Config) *rest.Client {
	c, err := rest.New(cfg)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// A rig is a client of a simulated venue, with the first account's key.
type rig struct {
	*rest.Client
	t       *testing.T
	venue   *lightertest.Venue
	account *budget.Account
	key     *sign.Key
	nonce   int64
}

// simulate runs a test in virtual time. The first account's tier defaults to Premium.
func simulate(t *testing.T, cfg lightertest.Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		if cfg.Accounts == nil {
			cfg.Accounts = []lightertest.Account{{Tier: lightertest.Premium}}
		}
		r := &rig{t: t, venue: lightertest.Start(t, cfg)}
		state := r.venue.Account(int64(me))
		tier, err := consts.ParseTier(string(state.Tier))
		require.NoError(t, err)
		r.account, err = newBudget(t).Account(budget.AccountConfig{L1Address: state.L1Address, Tier: tier, Signer: true})
		require.NoError(t, err)
		r.key, err = sign.ParseKey(r.venue.Credentials().Secret)
		require.NoError(t, err)
		r.Client = newClient(t, rest.Config{
			URL: r.venue.URL(), Account: r.account, Dial: r.venue.DialContext,
			Token: rest.RenewTokens(func(deadline time.Time) (string, error) { return sign.Token(r.key, int64(me), 4, deadline) }),
		})
		test(t, r)
		require.Zero(t, r.venue.Stats().Throttled)
	})
}

// order signs a bid for 0.01 ETH at 2000, which rests.
func (r *rig) order(index int64) (rest.Signed, string) {
	tx := sign.Tx{
		ChainID: r.venue.ChainID(), Account: int64(me), KeyIndex: 4, Nonce: r.nonce, ExpiredAt: time.Now().Add(9 * time.Minute).UnixMilli(),
		Body: sign.CreateOrder{
			ClientOrderIndex: index, BaseAmount: 100, Price: 200000, TimeInForce: sign.PostOnly, OrderExpiry: time.Now().Add(time.Hour).UnixMilli(),
		},
	}
	r.nonce++
	info, hash, err := tx.AppendSigned(nil, r.key)
	require.NoError(r.t, err)
	return rest.Signed{Type: consts.TxCreateOrder, Info: info}, hash.String()
}

func (r *rig) permit() *budget.Permit {
	permit, err := r.account.Send(r.t.Context(), budget.Order, consts.TxCreateOrder)
	require.NoError(r.t, err)
	return &permit
}

// place rests n orders, with client indexes from 1 up.
func (r *rig) place(n int64) {
	for index := range n {
		tx, _ := r.order(index + 1)
		_, err := r.SendTx(r.t.Context(), r.permit(), tx)
		require.NoError(r.t, err)
	}
	time.Sleep(time.Second)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func respond(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}
}

// answering returns the settings of a client whose every request gets status 200 and reply's text.
func answering(t testing.TB, reply func(*http.Request) string) rest.Config {
	account, err := newBudget(t).Account(budget.AccountConfig{
		L1Address: "0x1", Tier: consts.Premium, Signer: true,
		Limits: budget.AccountLimits{ReadWeight: 1 << 40, ReadBurst: 1 << 20},
	})
	require.NoError(t, err)
	transport := roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return respond(http.StatusOK, reply(req)), nil
	})
	return rest.Config{URL: "http://venue.test", Account: account, Token: fixedToken("token"), Transport: transport}
}

func always(t testing.TB, body string) *rest.Client {
	return newClient(t, answering(t, func(*http.Request) string { return body }))
}

func fixedToken(token string) rest.TokenFunc {
	return func(context.Context, string) (string, error) { return token, nil }
}

func collect[T any](t testing.TB, rows iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for row, err := range rows {
		require.NoError(t, err)
		all = append(all, row)
	}
	return all
}
