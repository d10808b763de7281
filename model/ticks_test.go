package model_test

import (
	"fmt"
	"math"
	"regexp"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
)

var eth = model.Market{Symbol: "ETH", PriceDecimals: 2, SizeDecimals: 4}

func TestTicksConvertExactlyBothWays(t *testing.T) {
	for text, want := range map[string]int64{"2500.25": 250025, "2500.2500": 250025, "25e2": 250000, "0": 0, "42949672.95": model.MaxPriceTicks} {
		ticks, err := eth.PriceTicks(dec(text))
		require.NoError(t, err)
		assert.Equal(t, want, ticks)
		assert.True(t, eth.Price(ticks).Equal(dec(text)), text)
	}
	ticks, err := eth.SizeTicks(dec("0.05"))
	require.NoError(t, err)
	assert.EqualValues(t, 500, ticks)
	assert.Equal(t, "0.05", eth.Size(ticks).String())
}

func TestValuesThatDoNotFitAreErrors(t *testing.T) {
	for text, want := range map[string]error{
		"2500.251": model.ErrPrecision, "1e-300": model.ErrPrecision, "-0.01": model.ErrRange, "42949672.96": model.ErrRange,
		"184467440737095516.17": model.ErrRange, "1e9000": model.ErrRange, "1e-9000": model.ErrRange,
	} {
		_, err := eth.PriceTicks(dec(text))
		assert.ErrorIs(t, err, want, text)
		assert.ErrorContains(t, err, "ETH price")
	}
	_, err := eth.SizeTicks(eth.Size(model.MaxSizeTicks + 1))
	assert.ErrorIs(t, err, model.ErrRange)
	_, err = eth.SizeTicks(eth.CeilSize(decimal.New(1, math.MinInt32)))
	assert.ErrorIs(t, err, model.ErrRange)
	_, err = model.Market{SizeDecimals: 1 << 30}.SizeTicks(dec("1"))
	assert.ErrorIs(t, err, model.ErrRange)
}

func TestRoundingGoesTheNamedWay(t *testing.T) {
	for text, want := range map[string]string{
		"1.23456": "1.23 1.24 1.2345 1.2346", "1.2": "1.2 1.2 1.2 1.2", "-1.23456": "-1.24 -1.23 -1.2346 -1.2345",
	} {
		d := dec(text)
		assert.Equal(t, want, fmt.Sprint(eth.FloorPrice(d), eth.CeilPrice(d), eth.FloorSize(d), eth.CeilSize(d)))
	}
}

func TestParseTicksDoesNotAllocate(t *testing.T) {
	good, bad := []byte("2500.25"), []byte("2500.251")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_, _ = model.ParseTicks(good, 2)
		_, _ = model.ParseTicks(bad, 2)
	}))
}

func FuzzParseTicksAgreesWithDecimal(f *testing.F) {
	for _, text := range []string{
		"", "0", "0.0000", "2500.25", "2500.250000000000000000000", ".5", "5.", ".", "1.2.3", "-1", "+1", "1e3", " 1", "1:",
		"999999999999999999", "1000000000000000000", "9999999999999999.99", "18446744073709551617", "0000000000000000000001",
	} {
		for _, decimals := range []int{-1, 0, 1, 2, 18, 19} {
			f.Add(text, decimals)
		}
	}
	plain := regexp.MustCompile(`^(\d*|\d+\.\d*|\.\d+)$`)
	f.Fuzz(func(t *testing.T, text string, decimals int) {
		got, err := model.ParseTicks([]byte(text), decimals)
		if !plain.MatchString(text) || decimals < 0 || decimals > 18 {
			require.Error(t, err)
			return
		}
		want := dec("0" + text).Shift(int32(decimals))
		switch {
		case want.GreaterThanOrEqual(decimal.New(1, 18)):
			require.ErrorIs(t, err, model.ErrRange)
		case !want.IsInteger():
			require.ErrorIs(t, err, model.ErrPrecision)
		default:
			require.NoError(t, err)
			require.Equal(t, want.IntPart(), got)
		}
	})
}

func FuzzToTicksAgreesWithDecimal(f *testing.F) {
	for _, coefficient := range []int64{0, 1, -1, 250025, 25002500, 1e17, 1e18 - 1, 1e18, math.MaxInt64} {
		for _, exponent := range []int8{-20, -4, -3, -2, 0, 1, 16} {
			f.Add(coefficient, exponent, int64(math.MaxInt64))
			f.Add(coefficient, exponent, int64(250024))
		}
	}
	f.Fuzz(func(t *testing.T, coefficient int64, exponent int8, most int64) {
		d := decimal.New(coefficient, int32(exponent))
		got, err := model.ToTicks(d, 2, most)
		switch want := d.Shift(2); {
		case !want.IsInteger():
			require.ErrorIs(t, err, model.ErrPrecision)
		case want.IsNegative() || want.GreaterThan(decimal.NewFromInt(most)):
			require.ErrorIs(t, err, model.ErrRange)
		default:
			require.NoError(t, err)
			require.Equal(t, want.IntPart(), got)
		}
	})
}

func BenchmarkParseTicks(b *testing.B) {
	text := []byte("2500.25")
	b.Run("ticks", func(b *testing.B) {
		for b.Loop() {
			_, _ = model.ParseTicks(text, 2)
		}
	})
	b.Run("decimal", func(b *testing.B) {
		for b.Loop() {
			_, _ = decimal.NewFromString(string(text))
		}
	})
}

func BenchmarkToTicks(b *testing.B) {
	for _, text := range []string{"2500.25", "2500", "2500.2500"} {
		b.Run(text, func(b *testing.B) {
			price := dec(text)
			for b.Loop() {
				_, _ = model.ToTicks(price, 2, math.MaxInt64)
			}
		})
	}
}
