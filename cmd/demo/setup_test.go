package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// outcome is what a command line came to.
type outcome struct {
	code           int
	stdout, stderr string
	took           time.Duration
}

func execute(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), args ...string) outcome {
	var stdout, stderr bytes.Buffer
	con := newConsole(&stdout, &stderr)
	con.dial = dial
	began := time.Now()
	code := run(ctx, args, con)
	return outcome{code, stdout.String(), stderr.String(), time.Since(began)}
}

// report decodes standard output, which must hold one object of exactly the promised integers.
func (o outcome) report(t *testing.T) (r report) {
	t.Helper()
	var fields map[string]int64
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &fields), o.stderr)
	require.Len(t, fields, 8)
	for _, name := range []string{"live", "stale", "reads", "accepted", "rejected", "unknown", "not_sent", "throttled"} {
		require.Contains(t, fields, name)
	}
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &r))
	return r
}

// rig is a venue in virtual time, with its credentials in the environment.
type rig struct {
	*sim.Venue
	ctx       context.Context
	interrupt context.CancelFunc
}

func against(t *testing.T, config sim.Config, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := rig{Venue: sim.Start(t, config)}
		r.ctx, r.interrupt = context.WithCancel(t.Context())
		defer r.interrupt()
		key := r.Credentials()
		setCredentials(t, fmt.Sprint(key.Account), fmt.Sprint(key.Key), key.Secret)
		test(t, r)
	})
}

func setCredentials(t *testing.T, account, key, secret string) {
	t.Setenv("LIGHTER_ACCOUNT_INDEX", account)
	t.Setenv("LIGHTER_API_KEY_INDEX", key)
	t.Setenv("LIGHTER_API_SECRET", secret)
}

func (r rig) demo(line string) outcome {
	return execute(r.ctx, r.DialContext, append(strings.Fields(line), "--url", r.URL())...)
}

// trade adds --live, since the name of a venue in memory is not a loopback address.
func (r rig) trade(flags string) outcome { return r.demo("trade --json --live " + flags) }

// openOrders returns the orders that rest once the venue has applied all that it accepted.
func (r rig) openOrders() []sim.Order {
	time.Sleep(5 * time.Second)
	return r.OpenOrders(r.Credentials().Account)
}

func (r rig) reads(endpoint string) (n int64) {
	for _, arrival := range r.Log(sim.Read) {
		if arrival.Name == endpoint {
			n++
		}
	}
	return n
}

func rough() sim.Config {
	return sim.Config{Latency: 5 * time.Millisecond, Jitter: 150 * time.Millisecond, AckMedian: 400 * time.Millisecond}
}

func isCancel(r sim.Request) bool { return len(r.Txs) > 0 && r.Txs[0].Type == sim.TxCancel }
