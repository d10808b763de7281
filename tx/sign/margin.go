package sign

// MarginMode says whether a position shares the account's collateral.
type MarginMode uint8

// The margin modes.
const (
	Cross MarginMode = iota
	Isolated
)

// UpdateLeverage sets the account's leverage and margin mode in one market.
type UpdateLeverage struct {
	MarketIndex           int64
	InitialMarginFraction int64 // 10,000 divided by the leverage
	MarginMode            MarginMode
}

func (UpdateLeverage) isBody() {}

func (u UpdateLeverage) appendFields(dst []field) []field {
	return append(dst,
		market(u.MarketIndex),
		field{"InitialMarginFraction", u.InitialMarginFraction, 1, 10_000},
		field{"MarginMode", int64(u.MarginMode), 0, int64(Isolated)},
	)
}

// MarginDirection says which way an UpdateMargin moves collateral.
type MarginDirection uint8

// The directions of an UpdateMargin.
const (
	RemoveMargin MarginDirection = iota
	AddMargin
)

// UpdateMargin moves collateral to or from an isolated position.
type UpdateMargin struct {
	MarketIndex int64
	USDCAmount  int64 // in millionths, and positive
	Direction   MarginDirection
}

func (UpdateMargin) isBody() {}

func (u UpdateMargin) appendFields(dst []field) []field {
	return append(dst,
		market(u.MarketIndex),
		field{"USDCAmount", u.USDCAmount, 1, max60},
		field{"Direction", int64(u.Direction), 0, int64(AddMargin)},
	)
}
