// Package processtest runs demo processes that share one Redis server against the simulator, in real time.
package processtest

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

var fleetSpan = flag.Duration("fleet", 0, "run the processes that share Redis for this long, over a minute; 66s under CI=true")

// fleet is one venue, one Redis server, and the demo processes that use them.
type fleet struct {
	*testing.T
	demo  string
	venue *lightertest.Venue
	redis *redistest.Server // nil for processes that share nothing
	tier  consts.Tier
}

// bot is one running demo.
type bot struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// job starts a bot with the nth API key.
type job func(f *fleet, n int, d time.Duration) *bot

func storming(f *fleet, n int, d time.Duration) *bot { return f.start(n, d, "storm", "--subs=2000") }

func trading(f *fleet, n int, d time.Duration) *bot {
	return f.start(n, d, "trade", "--tier="+strings.ToLower(f.tier.String()), "--workers=12", "--readers=1")
}

func newFleet(t *testing.T, demo string, tier consts.Tier) *fleet {
	account := lightertest.Account{}
	if tier == consts.Premium {
		account.Tier, account.VolumeQuota = lightertest.Premium, 1_000_000
	}
	return &fleet{t, demo, lightertest.Start(t, lightertest.Config{
		Listen: "127.0.0.1:0", Latency: 5 * time.Millisecond, Jitter: 20 * time.Millisecond, AckMedian: 400 * time.Millisecond,
		Markets: lightertest.Perps(1000), Depth: 2, Accounts: []lightertest.Account{account}, TrustSignatures: true,
	}), redistest.Start(t), tier}
}

func (f *fleet) start(n int, d time.Duration, args ...string) *bot {
	args = append(args, "--json", "--url="+f.venue.URL(), "--for="+d.String())
	if f.redis != nil {
		args = append(args, "--redis="+f.redis.URL())
	}
	key := f.venue.Keys(f.venue.Credentials().Account)[n]
	b := &bot{Cmd: exec.CommandContext(f.Context(), f.demo, args...)}
	b.Stdout, b.Stderr = &b.stdout, &b.stderr
	b.Env = append(os.Environ(), "PACELINE_STATE_DIR=off", "REDIS_PASSWORD=", "LIGHTER_API_SECRET="+key.Secret,
		fmt.Sprint("LIGHTER_ACCOUNT_INDEX=", key.Account), fmt.Sprint("LIGHTER_API_KEY_INDEX=", key.Key))
	require.NoError(f, b.Start())
	return b
}

func (b *bot) kill() {
	_ = b.Process.Kill() // one that could not connect in time has gone already
	_ = b.Wait()
}

// done waits for bots, and returns how much each got done: subscriptions, or transactions and reads.
func (f *fleet) done(bots ...*bot) (each []int, total int) {
	for _, b := range bots {
		require.NoError(f, b.Wait(), "%s", &b.stderr)
		var r struct{ Live, Accepted, Reads int }
		require.NoError(f, json.Unmarshal(b.stdout.Bytes(), &r))
		n := r.Live
		if b.Args[1] == "trade" {
			n = r.Accepted + r.Reads
		}
		f.Logf("%s", bytes.TrimSpace(b.stdout.Bytes()))
		each, total = append(each, n), total+n
	}
	return each, total
}

func (f *fleet) served() int {
	stats := f.venue.Stats()
	return stats.Reads + stats.Dials + stats.Sends
}

func (f *fleet) wasNeverRefused() {
	stats := f.venue.Stats()
	f.Logf("%d refusals in %d reads, %d dials, %d sends and %d frames", stats.Throttled, stats.Reads, stats.Dials, stats.Sends, stats.Frames)
	assert.Zero(f, stats.Throttled, "%v", stats.Refused)
}

func threeGetWhatOneGets(f *fleet, work job) {
	lone := newFleet(f.T, f.demo, f.tier)
	lone.redis = nil
	single := work(lone, 0, *fleetSpan)
	each, together := f.done(work(f, 0, *fleetSpan), work(f, 1, *fleetSpan), work(f, 2, *fleetSpan))
	_, one := lone.done(single)
	f.Logf("one process got %d, and three %v: %d%%", one, each, 100*together/one)
	f.wasNeverRefused()
	if f.tier == consts.Standard && single.Args[1] == "trade" && *fleetSpan < 5*time.Minute {
		// Each trader's start costs about nine requests of sixty a minute, so a short run counts those too.
		assert.GreaterOrEqual(f, 10*f.served(), 9*lone.served())
	} else {
		assert.GreaterOrEqual(f, 10*together, 9*one)
	}
	assert.GreaterOrEqual(f, 6*slices.Min(each), together, "each gets at least half of an even share")
}

// restartFiveTimes kills and starts a bot within one minute, and lets its last run outlast that.
func restartFiveTimes(f *fleet, work job) {
	const life = 8 * time.Second
	for range 5 {
		b := work(f, 0, time.Hour)
		time.Sleep(life)
		b.kill()
	}
	last := work(f, 0, time.Hour)
	time.Sleep(*fleetSpan - 5*life)
	last.kill()
}

func killOneThatHoldsEverySlot(f *fleet) {
	f.venue.Intercept(func(r lightertest.Request) lightertest.Fault {
		return lightertest.Fault{Ignore: r.Kind == lightertest.Subscribe}
	})
	pool := ratelimit.NewSharedPool(nil)
	slots := pool.Add("ip/frames/in-flight", ratelimit.NewInflight(ratelimit.Concurrent(35)))
	store, err := redislimit.Open(f.Context(), redislimit.Config{URL: f.redis.URL(), Namespace: strings.TrimPrefix(f.venue.URL(), "http://")})
	require.NoError(f, err)
	defer store.Close()
	free := func(want int64) func() bool {
		return func() bool {
			n, err := store.Remaining(f.Context(), slots, "")
			return err == nil && n == want
		}
	}
	victim := storming(f, 0, time.Hour)
	require.Eventually(f, free(0), 30*time.Second, 20*time.Millisecond)
	victim.kill()
	f.venue.Intercept(func(lightertest.Request) lightertest.Fault { return lightertest.Fault{} })

	_, live := f.done(storming(f, 1, 40*time.Second))
	assert.Greater(f, live, 35)
	require.Eventually(f, free(35), 20*time.Second, 50*time.Millisecond)
	f.wasNeverRefused()
}

// restartRedis empties the server when the minute is spent, and adds a process that knows nothing.
func restartRedis(f *fleet, work job) {
	const spending = 20 * time.Second
	bots := []*bot{work(f, 0, *fleetSpan), work(f, 1, *fleetSpan)}
	time.Sleep(spending)
	f.redis.Restart()
	newcomer := work(f, 2, time.Hour)
	_, total := f.done(bots...)
	newcomer.kill()
	assert.Positive(f, total)
	f.wasNeverRefused()
}

func TestProcessesShareOneBudgetThroughRedis(t *testing.T) {
	if *fleetSpan == 0 {
		if os.Getenv("CI") != "true" || testing.Short() {
			t.Skip("the venue's minute passes in real time, so it runs with -fleet or CI=true")
		}
		*fleetSpan = 66 * time.Second
	}
	redistest.Start(t).Kill() // skip before building, if there is no server
	demo := filepath.Join(t.TempDir(), "demo.exe")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", demo, "../../../cmd/demo").CombinedOutput()
	require.NoError(t, err, "%s", out)

	// They mostly wait, so all run at once, however few tests may run in parallel.
	var all sync.WaitGroup
	run := func(name string, tier consts.Tier, test func(*fleet)) {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(newFleet(t, demo, tier)) }) })
	}
	for name, work := range map[string]job{"storm": storming, "trade": trading} {
		run(name+" in three processes", consts.Standard, func(f *fleet) { threeGetWhatOneGets(f, work) })
		run(name+" across a restart of Redis", consts.Standard, func(f *fleet) { restartRedis(f, work) })
		run(name+" restarted five times", consts.Standard, func(f *fleet) {
			restartFiveTimes(f, work)
			f.wasNeverRefused()
			stats := f.venue.Stats()
			assert.Greater(f, stats.Sends+stats.Frames, 36, "it went on after its first run")
		})
	}
	run("trade on Premium in three processes", consts.Premium, func(f *fleet) { threeGetWhatOneGets(f, trading) })
	run("a killed process loses no slot for good", consts.Standard, killOneThatHoldsEverySlot)
	run("with nothing shared the restarts are refused", consts.Standard, func(f *fleet) {
		f.redis = nil
		restartFiveTimes(f, trading)
		assert.Positive(f, f.venue.Stats().Throttled)
	})
	all.Wait()
}
