package tx

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

func (t *Trader) newSetting(m *model.Market, kind consts.TxType, body sign.Body) (*Action, error) {
	a := &Action{role: roleSetting, kind: kind, lane: settingLane, market: m.ID, body: func(time.Time) sign.Body { return body }}
	return a, a.validate(t, *m)
}

// leverage sets a market's leverage and margin mode.
type leverage struct {
	market model.Market
	times  int
	mode   model.MarginMode
}

func (l leverage) prepare(t *Trader) (*Action, error) {
	const whole = 10_000
	m := &l.market
	if err := t.checkMarket(m); err != nil {
		return nil, err
	}
	most := whole / max(int(m.MinInitialMargin), 1)
	switch {
	case m.Type == model.Spot:
		return nil, invalid("%s is a spot market, which has no leverage", m.Symbol)
	case l.times < 1 || l.times > most:
		return nil, invalid("leverage in %s is from 1 to %d, not %d", m.Symbol, most, l.times)
	}
	return t.newSetting(m, consts.TxUpdateLeverage, sign.UpdateLeverage{
		MarketIndex: int64(m.ID), InitialMarginFraction: int64(whole / l.times), MarginMode: sign.MarginMode(l.mode),
	})
}

// margin moves USDC to an isolated position, or from it if negative.
type margin struct {
	market model.Market
	usdc   decimal.Decimal
}

func (m margin) prepare(t *Trader) (*Action, error) {
	const usdcDecimals, mostUSDC = 6, 1<<60 - 1
	if err := t.checkMarket(&m.market); err != nil {
		return nil, err
	}
	amount, err := model.ToTicks(m.usdc.Abs(), usdcDecimals, mostUSDC)
	if err != nil {
		return nil, invalid("margin: %w", err)
	}
	body := sign.UpdateMargin{MarketIndex: int64(m.market.ID), USDCAmount: amount, Direction: sign.AddMargin}
	if m.usdc.IsNegative() {
		body.Direction = sign.RemoveMargin
	}
	return t.newSetting(&m.market, consts.TxUpdateMargin, body)
}
