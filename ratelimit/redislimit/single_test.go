package redislimit

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

// edited returns the script with one text replaced, and with the time as an argument.
func edited(t *testing.T, old, replacement string) *redis.Script {
	source := decideSource
	for from, to := range map[string]string{old: replacement, "call('TIME')": "{0, ARGV[2]}", "'PX', ttl": "'PX', 3600000"} {
		require.Contains(t, source, from)
		source = strings.ReplaceAll(source, from, to)
	}
	return redis.NewScript(source)
}

func TestASingleRequestIsDecidedAsAnyBatchIs(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr()})
	defer client.Close()
	scripts := map[string]*redis.Script{
		"general": edited(t, "#arg == SINGLE", "false"),
		"fast":    edited(t, "return string.sub(answer, 9)", "call('INCR', 'shortcuts') return string.sub(answer, 9)"),
	}
	const steps = 1500
	var b batch
	random, now := rand.New(rand.NewPCG(1, 2)), 1_800_000_000e6
	sometimes := func(n int64) int64 { return n * int64(random.IntN(25)/24) }
	for range steps {
		now += float64(random.IntN(400_000) - 10_000) // the server's clock may step back
		sl := &slot{stateKey: "state", terms: terms{algorithm: gcra, quota: ratelimit.PerSecond(7 + sometimes(5))}}
		sl.unsent = unsent{spent: float64(sometimes(2) - sometimes(3)), pause: time.Duration(sometimes(5e8)), reset: sometimes(1) == 1}
		sl.carried = sometimes(3)
		b.begin("", "PROCESS12345")
		b.include(0, 0, sl)
		b.requests = append(b.requests, &request{waits: sometimes(1) == 1, parts: []part{{slot: sl, n: random.Int64N(4), room: 3}}})
		b.end(time.Second, sometimes(1) == 1)

		results := map[string][]any{}
		for name, script := range scripts {
			keys := []string{name + ":hold", name + ":process", name + ":paused", name + "}:gcra:rate:"}
			answer, err := script.Run(t.Context(), client, keys, string(b.arg), int64(now)).Result()
			require.NoError(t, err)
			results[name] = append(client.MGet(t.Context(), keys[0], keys[1], keys[3]).Val(), answer)
		}
		require.Equal(t, results["general"], results["fast"], "batch %d", b.number)
	}
	shortcuts, _ := client.Get(t.Context(), "shortcuts").Int()
	require.Greater(t, shortcuts, steps/5, "the fast path must match the batches that the client makes")
}
