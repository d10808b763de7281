package sign

import (
	"fmt"
	"strconv"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/tx/sign/internal/poseidon2"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
)

// SelfTrade says what happens when an order would trade with one of the same owner.
type SelfTrade uint8

// The answers to a self-trade.
const (
	ExpireMaker SelfTrade = iota
	ExpireTaker
	CancelBoth
	ReduceBoth
)

// Attributes are a transaction's optional settings. The zero value sets none, and at most four may be set.
type Attributes struct {
	// For creating and modifying orders. Fees are in millionths, need an Integrator, and exclude
	// the self-trade settings.
	Integrator        int64
	TakerFee          int64
	MakerFee          int64
	SelfTrade         SelfTrade
	SelfTradeByMaster bool // count all accounts of one master account as the same owner

	// SkipNonce lets the nonce jump ahead.
	SkipNonce bool

	// OneMarket confines an immediate CancelAll to MarketIndex.
	OneMarket   bool
	MarketIndex int64

	// OrderVersion makes a ModifyOrder apply only if the order's own version is lower.
	OrderVersion int64
}

// maxAttributes is how many the hash has room for.
const maxAttributes = 4

// attribute is a setting under the venue's number for it.
type attribute struct {
	number uint8
	field
}

// active appends the attributes that are set, by ascending number.
func (a *Attributes) active(dst []attribute) []attribute {
	if *a == (Attributes{}) {
		return dst
	}
	for _, at := range [...]attribute{
		{1, field{"Integrator", a.Integrator, 0, maxAccount}},
		{2, field{"TakerFee", a.TakerFee, 0, 1e6}},
		{3, field{"MakerFee", a.MakerFee, 0, 1e6}},
		{4, flag("SkipNonce", a.SkipNonce)},
		{5, market(a.MarketIndex)},
		{6, field{"SelfTrade", int64(a.SelfTrade), 0, int64(ReduceBoth)}},
		{7, flag("SelfTradeByMaster", a.SelfTradeByMaster)},
		{8, field{"OrderVersion", a.OrderVersion, 0, max48}},
	} {
		if at.value != 0 || at.name == marketIndex && a.OneMarket {
			dst = append(dst, at)
		}
	}
	return dst
}

func (at attribute) appliesTo(t consts.TxType) bool {
	switch at.number {
	case 4:
		return true
	case 5:
		return t == consts.TxCancelAll
	case 8:
		return t == consts.TxModifyOrder
	}
	return t == consts.TxCreateOrder || t == consts.TxModifyOrder || t == consts.TxGroupedOrders
}

func (a *Attributes) check(t consts.TxType) error {
	active := a.active(make([]attribute, 0, maxAttributes))
	for _, at := range active {
		if err := checkRanges([]field{at.field}); err != nil {
			return err
		}
		if !at.appliesTo(t) {
			return &FieldError{at.name, fmt.Sprintf("is not an attribute of transaction type %d", t)}
		}
	}
	hasFee := a.TakerFee != 0 || a.MakerFee != 0
	switch {
	case len(active) > maxAttributes:
		return &FieldError{"Attributes", fmt.Sprintf("has %d set, and the most is %d", len(active), maxAttributes)}
	case a.MarketIndex != 0 && !a.OneMarket:
		return &FieldError{"OneMarket", "must be set along with MarketIndex"}
	case hasFee && a.Integrator == 0:
		return &FieldError{"Integrator", "is required with a fee"}
	case hasFee && (a.SelfTrade != ExpireMaker || a.SelfTradeByMaster):
		return &FieldError{"SelfTrade", "settings cannot be combined with an integrator's fee"}
	case a.SelfTrade == ReduceBoth && a.SelfTradeByMaster:
		return &FieldError{"SelfTrade", "cannot reduce orders across a master account"}
	}
	return nil
}

// bind returns the hash of a transaction whose body hashes to body.
func (a *Attributes) bind(body quintic.Element) quintic.Element {
	active := a.active(make([]attribute, 0, maxAttributes))
	if len(active) == 0 {
		return body
	}
	pairs := make([]uint64, 0, 2*maxAttributes)
	for _, at := range active {
		pairs = append(pairs, uint64(at.number), uint64(at.value))
	}
	return sumPair(body, poseidon2.Sum(pairs[:2*maxAttributes]))
}

func (a *Attributes) appendJSON(dst []byte) []byte {
	active := a.active(make([]attribute, 0, maxAttributes))
	if len(active) == 0 {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for _, at := range active {
		dst = append(dst, '"', '0'+at.number, '"', ':')
		dst = append(strconv.AppendInt(dst, at.value, 10), ',')
	}
	return closeWith(dst, '}')
}
