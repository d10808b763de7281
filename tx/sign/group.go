package sign

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/paceline/paceline/tx/sign/internal/poseidon2"
)

// GroupingType says how grouped orders depend on each other.
type GroupingType uint8

// The groupings. A parent is a limit or market order. A child is a reduce-only stop loss or take
// profit, and a pair is one of each with the same size, side and expiry.
const (
	OneTriggersOther GroupingType = iota + 1 // a parent, then a child
	OneCancelsOther                          // a pair
	OneTriggersPair                          // a parent, then a pair
)

// GroupedOrders places linked orders in one perpetual market. A child of a parent has size 0, the
// opposite side and, if the parent expires, the same expiry.
type GroupedOrders struct {
	GroupingType GroupingType
	Orders       []CreateOrder
}

func (GroupedOrders) isBody() {}

// appendFields leaves out Orders, which digest and appendOrders stand for.
func (g GroupedOrders) appendFields(dst []field) []field {
	return append(dst, field{"GroupingType", int64(g.GroupingType), int64(OneTriggersOther), int64(OneTriggersPair)})
}

// digest chains the hashes of the orders.
func (g GroupedOrders) digest() [4]uint64 {
	var chain [8]uint64 // the digest so far, then the next order's
	for i, o := range g.Orders {
		fields := o.appendFields(make([]field, 0, maxFields))
		sum := poseidon2.Sum(appendValues(make([]uint64, 0, maxFields), fields))
		if i > 0 {
			copy(chain[4:], sum[:])
			sum = poseidon2.Sum(chain[:])
		}
		copy(chain[:4], sum[:])
	}
	return [4]uint64(chain[:4])
}

func (g GroupedOrders) appendOrders(dst []byte) []byte {
	dst = append(dst, `"Orders":[`...)
	for _, o := range g.Orders {
		dst = appendMembers(append(dst, '{'), o.appendFields(make([]field, 0, maxFields)))
		dst = append(closeWith(dst, '}'), ',')
	}
	return append(closeWith(dst, ']'), ',')
}

func (g GroupedOrders) check(spot bool) error {
	want := 2
	if g.GroupingType == OneTriggersPair {
		want = 3
	}
	if len(g.Orders) != want {
		return &FieldError{"Orders", fmt.Sprintf("has %d orders, and this grouping takes %d", len(g.Orders), want)}
	}
	if spot {
		return &FieldError{"Orders", "cannot be grouped in a spot market"}
	}
	for i, o := range g.Orders {
		fields := o.appendFields(make([]field, 0, maxFields))
		err := cmp.Or(checkRanges(fields), g.checkRole(i), g.checkCompany(i), o.check(false))
		if bad, ok := errors.AsType[*FieldError](err); ok {
			return &FieldError{fmt.Sprintf("Orders[%d].%s", i, bad.Field), bad.Reason}
		}
	}
	return nil
}

// checkCompany compares order i with those before it.
func (g GroupedOrders) checkCompany(i int) error {
	o := g.Orders[i]
	for _, earlier := range g.Orders[:i] {
		if o.MarketIndex != earlier.MarketIndex {
			return &FieldError{marketIndex, "must be the same throughout a group"}
		}
		if o.ClientOrderIndex != 0 && o.ClientOrderIndex == earlier.ClientOrderIndex {
			return &FieldError{"ClientOrderIndex", "is used twice in the group"}
		}
	}
	return nil
}

// checkRole checks order i as the parent or child that its place makes it.
func (g GroupedOrders) checkRole(i int) error {
	o, parent := g.Orders[i], g.Orders[0]
	hasParent := g.GroupingType != OneCancelsOther
	switch {
	case hasParent && i == 0:
		if o.Type != Limit && o.Type != Market {
			return &FieldError{"Type", "must be limit or market in a parent"}
		}
	case !o.Type.triggered():
		return &FieldError{"Type", "must be a stop loss or take profit in a child"}
	case !o.ReduceOnly:
		return &FieldError{"ReduceOnly", "is required in a child"}
	case hasParent && o.BaseAmount != 0:
		return &FieldError{"BaseAmount", "must be 0 in a child, which takes its parent's"}
	case hasParent && o.IsAsk == parent.IsAsk:
		return &FieldError{"IsAsk", "must be the opposite of the parent's"}
	case hasParent && parent.OrderExpiry != 0 && o.OrderExpiry != parent.OrderExpiry:
		return &FieldError{"OrderExpiry", "must equal the parent's"}
	case g.GroupingType != OneTriggersOther && i == len(g.Orders)-1:
		return checkPair(g.Orders[i-1], o)
	}
	return nil
}

func checkPair(a, b CreateOrder) error {
	const differs = "must be the same in both orders of a pair"
	switch {
	case a.Type.stopsLoss() == b.Type.stopsLoss():
		return &FieldError{"Type", "must make a pair of one stop loss and one take profit"}
	case a.BaseAmount != b.BaseAmount:
		return &FieldError{"BaseAmount", differs}
	case a.IsAsk != b.IsAsk:
		return &FieldError{"IsAsk", differs}
	case a.OrderExpiry != b.OrderExpiry:
		return &FieldError{"OrderExpiry", differs}
	}
	return nil
}
