package settings_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/ratelimit/settings"
)

func TestAReloadThatFindsTheFileEmptyIsRefused(t *testing.T) {
	source := file(t, "jobs.window = '5/h'")
	live, gate := serve(t, source)
	for _, text := range []string{"", "\ufeff \r\n", "# The limits of"} {
		save(t, source, text)
		require.ErrorIs(t, live.Reload(), settings.ErrEmptyFile)
		assert.EqualValues(t, 5, gate.Remaining())
	}
	save(t, source, "[jobs]")
	require.NoError(t, live.Reload())
	assert.Zero(t, live.Current().Jobs)
}

func TestAFileThatWasEmptyAllAlongReloads(t *testing.T) {
	live, err := settings.Open[struct{ Name string }](file(t, "# name = 'a'"), nil)
	require.NoError(t, err)
	assert.NoError(t, live.Reload())
}

func TestNoSeriesOfReloadsForgetsWhatWasSpent(t *testing.T) {
	const five = " = '5/h'"
	forms := []string{"rate = '5/h burst 5'", "window" + five, "bucket" + five}
	for _, form := range forms[:3] {
		forms = append(forms, "overrides.a."+form)
	}
	check := func(perKey string, texts ...string) {
		synctest.Test(t, func(t *testing.T) {
			source := file(t, "[jobs]\n"+perKey+texts[0])
			live, gate := serve(t, source)
			require.True(t, gate.For("a", 3).Allow())
			for _, text := range texts[1:] {
				time.Sleep(time.Second)
				save(t, source, "[jobs]\n"+perKey+text)
				require.NoError(t, live.Reload())
			}
			assert.EqualValues(t, 2, gate.For("a", 1).Remaining(), "%q", texts)
		})
	}
	for i, first := range forms {
		for j, second := range forms {
			check("per_key = true\n", first, second)
			check("per_key = true\n", first, second, first)
			if i%3 == j%3 {
				check("per_key = true\n", first, "", second)
			}
			if i < 3 && j < 3 {
				check("", first, second)
				check("", first, "", first)
			}
		}
	}
}

func TestAFileOfTheFirstReleaseOpensWhole(t *testing.T) {
	var got config
	require.NoError(t, settings.Load(settings.Source{File: "testdata/first_release.toml"}, &got))
	assert.Equal(t, config{
		Timeout: 90 * time.Second,
		Jobs: settings.Limits{
			Rate: ratelimit.PerMinute(200).WithBurst(50), Window: ratelimit.Quota{Limit: 5, Period: 10 * time.Second},
			Bucket: ratelimit.PerMinute(1000).WithBurst(1200), Concurrent: ratelimit.Concurrent(8),
			PerKey: true, MaxKeys: 5000, MaxWaiters: 100,
			Overrides: map[string]settings.Quotas{
				"acme":     {Rate: ratelimit.PerMinute(2000).WithBurst(200)},
				"10.0.0.1": {Window: ratelimit.Unlimited, Concurrent: ratelimit.Concurrent(35)},
			},
		},
		API: httplimit.SurfaceLimits{
			Concurrency: 64, Queue: 16, Rate: ratelimit.PerSecond(100), CallerConcurrency: 8, CallerQueue: 4,
			Overrides: map[string]ratelimit.Quota{"2001:db8::/64": {Limit: 7, Period: 90 * time.Minute}},
		},
		Routes: map[string]settings.Limits{
			"upload": {
				Rate: ratelimit.PerSecond(10 << 20).WithBurst(64 << 10).In(ratelimit.Bytes), Window: ratelimit.PerSecond(2e6).In(ratelimit.Bytes),
				Bucket: ratelimit.Unlimited.In(ratelimit.Bytes), Concurrent: ratelimit.Concurrent(1000).In(ratelimit.Bytes),
			},
			"model": {
				Window:     ratelimit.Quota{Limit: 90_000, Period: 7 * 24 * time.Hour, Unit: ratelimit.Tokens},
				Concurrent: ratelimit.Concurrent(4000).In(ratelimit.Tokens),
			},
		},
	}, got)

	written, err := toml.Marshal(got)
	require.NoError(t, err)
	var again config
	require.NoError(t, settings.Load(file(t, string(written)), &again))
	assert.Equal(t, got, again, "what a program writes out, it can read back")
}

func TestTheVariablesOfAKubernetesServiceAreNotSettings(t *testing.T) {
	for name, value := range map[string]string{
		"PORT": "tcp://10.0.0.1:80", "PORT_80_TCP": "tcp://10.0.0.1:80", "PORT_80_TCP_ADDR": "10.0.0.1",
		"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80", "ADMIN_SERVICE_PORT_HTTP": "80",
	} {
		t.Setenv("LIMITS_TEST_"+name, value)
	}
	into := struct {
		Port int `env:"PORT"`
	}{8080}
	require.NoError(t, settings.Load(settings.Source{EnvPrefix: "LIMITS_TEST_"}, &into))
	assert.Equal(t, 8080, into.Port)
}

func TestAReloadThatIsTakenBackForgetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := file(t, "jobs.window = '5/h'")
		live, gate := serve(t, source)
		live.OnReload(func(config) error { return settings.ErrNeedsRestart })
		require.True(t, gate.For("", 3).Allow())
		time.Sleep(time.Minute)
		save(t, source, "jobs.window = '5/s'")
		require.Error(t, live.Reload())
		assert.EqualValues(t, 2, gate.Remaining())
	})
}
