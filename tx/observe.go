package tx

import (
	"cmp"
	"errors"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
)

// clockError is how far our idea of the venue's time may be out.
const clockError = 2 * time.Second

// source is where a row comes from.
type source uint8

const (
	fromUpdate   source = iota // the stream
	fromSnapshot               // the stream, on subscribing
	fromRead                   // REST, which may trail the truth
)

// find returns the handle of the order in a row, if there is one.
func (s *orders) find(row *model.Order, from source) *Order {
	if o := s.byIndex[row.Index]; o != nil && !errors.Is(o.err, ErrUntracked) {
		return o
	}
	o := s.byClient[row.ClientIndex]
	switch {
	case o == nil || o.index != 0 || o.phase == life.Ended || o.state.Market != row.Market:
		return nil
	case o.placed == nil || !o.named:
		return o
	case !o.placed.mayHaveEffect() || o.state.Side != row.Side:
		return nil
	case !o.state.ReduceOnly && o.modified == nil && o.trim == nil && !o.state.Size.Equal(row.Size): // another program's
		return nil
	case from == fromUpdate || !row.Final():
		return o
	}
	// The row may be of an older order with that client index. Those that ended while the trader
	// was open are known by their indexes, so only those from just before can be mistaken for ours.
	changed := cmp.Or(row.TransactionTime, row.UpdatedAt)
	switch signed, executed := o.placed.attempts[0].signedByVenue, o.placed.executedAt; {
	case !executed.IsZero() && !changed.Before(executed):
	case changed.Before(signed.Add(-clockError)) || changed.Before(s.started.Add(clockError)):
		return nil
	}
	return o
}

// indexFromEvent gives an order the index that its transaction's event names.
func (s *orders) indexFromEvent(o *Order, tx *model.Tx) {
	event, _ := tx.Event() // without one, the order is known by its client index
	if made := event.Taker; made.Index != 0 && made.ClientIndex == o.client && s.byIndex[made.Index] == nil {
		o.index, s.byIndex[made.Index] = made.Index, o
	}
}

// observe takes in an order as the venue showed it at some time, or later.
func (s *orders) observe(row *model.Order, from source, when time.Time) {
	t, stream := s.t, &s.t.streams.orders
	if row.Account != 0 && row.Account != t.cfg.Account || row.Index == 0 && row.ClientIndex == 0 {
		return
	}
	s.venueReports = true
	o := s.find(row, from)
	switch {
	case o == nil && from == fromRead && (row.Final() || stream.state != streamDown): // the stream would have shown it
		return
	case o == nil:
		o = &Order{t: t, client: row.ClientIndex}
		if from != fromUpdate { // the position has its fills already
			o.state = *row
		}
		s.track(o, life.Live)
	case o.phase == life.Ended:
		return
	case o.phase == life.Gone && from == fromRead && !row.Final(): // most likely the read trails
		if stream.live() && o.epoch != stream.epoch && when.After(stream.since) { // but the snapshot may be wrong
			stream.missed(never)
		}
		return
	case o.phase == life.Gone && from != fromRead && !o.provenCancelled():
		o.move(life.Restore)
	}
	if o.takeRow(row, from) {
		o.shown(row, when)
	}
}

// takeRow updates the order's state, unless the row is older. A read with news shows that the stream
// is behind. takeRow reports false for a row that is not to be believed at all.
func (o *Order) takeRow(row *model.Order, from source) bool {
	stream, known := &o.t.streams.orders, &o.state
	// The stream keeps order, and so counts for more than a time on a clock that can step back.
	earlier := from == fromRead && !row.TransactionTime.IsZero() && row.TransactionTime.Before(known.TransactionTime)
	older := row.Filled.LessThan(known.Filled) || earlier && row.Filled.Equal(known.Filled)
	news := row.Final() || known.Status == model.OrderInProgress || row.Filled.GreaterThan(known.Filled) ||
		row.TransactionTime.After(known.TransactionTime)
	switch {
	case from != fromRead:
		o.epoch = stream.current()
	case stream.state == streamDown:
	case o.epoch != stream.epoch && !row.Final(): // the snapshot lacked it, so one of the two is wrong
		stream.missed(row.TransactionTime)
		return false
	case o.epoch == stream.epoch && news:
		stream.missed(row.TransactionTime)
	}
	if row.Index != 0 {
		o.index, o.t.orders.byIndex[row.Index] = row.Index, o
	}
	if row.Final() || !older && (news || from != fromRead || !stream.live()) {
		o.restate(row, from)
	}
	return true
}

// shown draws the conclusions from a row: the order was placed, and it may have been modified or have ended.
func (o *Order) shown(row *model.Order, when time.Time) {
	o.move(life.Show)
	if o.heard.Before(when) {
		o.heard = when
	}
	if o.placed != nil {
		o.placed.concludePlaced()
	}
	if m := o.modified; m != nil && !m.sending() && m.mayHaveEffect() && m.change.shownBy(row) && o.state.Price.Equal(row.Price) {
		m.conclude(nil)
	}
	if row.Final() {
		o.end(nil)
	}
}
