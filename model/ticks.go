package model

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/shopspring/decimal"
)

// Why a value has no exact form in ticks.
var (
	ErrPrecision = errors.New("too many decimals")
	ErrRange     = errors.New("out of range")
	ErrSyntax    = errors.New("not a decimal number")
)

// The largest price and size that a transaction can carry, in ticks.
const (
	MaxPriceTicks = math.MaxUint32
	MaxSizeTicks  = 1<<48 - 1
)

const (
	maxDigits = 18 // so many digits always fit an int64
	// Arithmetic on a decimal costs as much as writing it out in full, so both are bounded.
	maxDecimalText = 100
	maxExponent    = 400 // past any float64 that the venue may print
)

// ParseTicks reads unsigned decimal text, such as 2500.25, as a count of 10^-decimals, without
// allocating. Empty text is 0. It takes no sign or exponent and never rounds: the error is
// [ErrSyntax], [ErrPrecision], or [ErrRange] from 10^18 ticks up.
func ParseTicks(text []byte, decimals int) (int64, error) {
	const full = 1e17 // one more digit would pass maxDigits
	if uint(decimals) > maxDigits {
		return 0, ErrRange
	}
	var ticks int64
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		if ticks >= full {
			return 0, ErrRange
		}
		ticks = ticks*10 + int64(text[i]-'0')
	}
	if i < len(text) {
		if text[i] != '.' || len(text) == 1 {
			return 0, ErrSyntax
		}
		for _, c := range text[i+1:] {
			switch digit := c - '0'; {
			case digit > 9:
				return 0, ErrSyntax
			case decimals == 0 && digit != 0:
				return 0, ErrPrecision
			case decimals == 0:
			case ticks >= full:
				return 0, ErrRange
			default:
				ticks = ticks*10 + int64(digit)
				decimals--
			}
		}
	}
	for range decimals {
		if ticks >= full {
			return 0, ErrRange
		}
		ticks *= 10
	}
	return ticks, nil
}

func parseDecimal(text []byte) (decimal.Decimal, bool) {
	if len(text) > maxDecimalText {
		return decimal.Decimal{}, false
	}
	_, fraction, _ := bytes.Cut(text, []byte("."))
	if ticks, err := ParseTicks(text, len(fraction)); err == nil {
		return decimal.New(ticks, -int32(len(fraction))), true
	}
	d, err := decimal.NewFromString(string(text))
	return d, err == nil && !absurd(d)
}

func absurd(d decimal.Decimal) bool { return d.Exponent() < -maxExponent || d.Exponent() > maxExponent }

// ToTicks returns d as a count of 10^-decimals, from 0 to most. Decimals is from 0 to 18. It never
// rounds: the error matches [ErrPrecision] or [ErrRange].
func ToTicks(d decimal.Decimal, decimals int, most int64) (int64, error) {
	switch {
	case uint(decimals) > maxDigits:
		return 0, fmt.Errorf("a scale of %d decimals is %w", decimals, ErrRange)
	case absurd(d):
		return 0, fmt.Errorf("exponent %d is %w", d.Exponent(), ErrRange)
	}
	if ticks, ok := smallTicks(d, decimals); ok && ticks <= most {
		return ticks, nil
	}
	scaled := d.Shift(int32(decimals))
	if !scaled.IsInteger() {
		return 0, fmt.Errorf("%s has %w: want at most %d", d, ErrPrecision, decimals)
	}
	ticks := scaled.BigInt()
	if !ticks.IsInt64() || ticks.Sign() < 0 || ticks.Int64() > most {
		return 0, fmt.Errorf("%s is %w: want 0 to %s", d, ErrRange, decimal.New(most, -int32(decimals)))
	}
	return ticks.Int64(), nil
}

// smallTicks is ToTicks without big numbers, for the usual value: not negative, and with few enough digits.
func smallTicks(d decimal.Decimal, decimals int) (ticks int64, ok bool) {
	zeros := int(d.Exponent()) + decimals
	if d.IsNegative() || d.NumDigits()+max(zeros, 0) > maxDigits {
		return 0, false
	}
	ticks = d.CoefficientInt64()
	for ; zeros > 0; zeros-- {
		ticks *= 10
	}
	for ; zeros < 0 && ticks%10 == 0; zeros++ {
		ticks /= 10
	}
	return ticks, zeros == 0
}

// PriceTicks returns a price in the market's ticks, exactly, as [ToTicks] does. Zero, which a
// transaction reads as no price, passes.
func (m Market) PriceTicks(price decimal.Decimal) (int64, error) {
	ticks, err := ToTicks(price, m.PriceDecimals, MaxPriceTicks)
	if err != nil {
		return 0, fmt.Errorf("%s price: %w", m.Symbol, err)
	}
	return ticks, nil
}

// SizeTicks returns a size in the market's ticks, exactly, as [ToTicks] does.
func (m Market) SizeTicks(size decimal.Decimal) (int64, error) {
	ticks, err := ToTicks(size, m.SizeDecimals, MaxSizeTicks)
	if err != nil {
		return 0, fmt.Errorf("%s size: %w", m.Symbol, err)
	}
	return ticks, nil
}

// Price returns the price that a count of ticks stands for.
func (m Market) Price(ticks int64) decimal.Decimal {
	return decimal.New(ticks, -int32(m.PriceDecimals))
}

// Size returns the size that a count of ticks stands for.
func (m Market) Size(ticks int64) decimal.Decimal { return decimal.New(ticks, -int32(m.SizeDecimals)) }

// FloorPrice rounds a price down to a whole tick.
func (m Market) FloorPrice(price decimal.Decimal) decimal.Decimal {
	return floor(price, m.PriceDecimals)
}

// CeilPrice rounds a price up to a whole tick.
func (m Market) CeilPrice(price decimal.Decimal) decimal.Decimal {
	return m.FloorPrice(price.Neg()).Neg()
}

// FloorSize rounds a size down to a whole tick.
func (m Market) FloorSize(size decimal.Decimal) decimal.Decimal { return floor(size, m.SizeDecimals) }

// CeilSize rounds a size up to a whole tick.
func (m Market) CeilSize(size decimal.Decimal) decimal.Decimal { return m.FloorSize(size.Neg()).Neg() }

// floor leaves absurd input as it is, for the conversion to ticks to refuse.
func floor(d decimal.Decimal, decimals int) decimal.Decimal {
	if absurd(d) || uint(decimals) > maxDigits {
		return d
	}
	return d.RoundFloor(int32(decimals))
}
