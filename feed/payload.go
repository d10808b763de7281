package feed

import (
	"cmp"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
)

// Event is one frame's rows. A stream of them begins with a snapshot, and has another after every
// error; until then it is not current, though rows that come late are still delivered. If the
// channel was live before the stream joined, the consumer overflowed, or a socket caught up, that
// snapshot is made from what the feed has seen: it has the open orders, say, but no past fills.
type Event[T any] struct {
	Rows []T
	// Snapshot means that the rows replace all that came before. Otherwise they are changes.
	Snapshot bool
	At       time.Time // when it was read
}

// payload has the fields of every channel but books and public trades, which are decoded straight to ticks.
type payload struct {
	AccountEvent
	Position      []model.Position        `json:"position"`
	Funding       []model.PositionFunding `json:"funding_history"`
	Txs           []model.Tx              `json:"txs"`
	SpotEntries   []model.SpotEntry       `json:"avg_entry_prices"`
	Notifications []model.Notification    `json:"notifs"`
	UserStats     *model.UserStats        `json:"stats"`
	Ticker        *model.Ticker           `json:"ticker"`
	PerpStats     []model.MarketStats     `json:"market_stats"`
	SpotStats     []model.MarketStats     `json:"spot_market_stats"`
	Candles       []model.Candle          `json:"candles"`
	Height        *int64                  `json:"height"`
	Nonce         int64                   `json:"nonce"`
}

// decode replaces the payload with a frame's. Each decoder reuses one, as it is large.
func (p *payload) decode(in input) error {
	*p = payload{}
	err := model.Unmarshal(in.Data, p)
	if err == nil {
		err = cmp.Or(model.Validate(p.Trades), model.Validate(p.Orders), model.Validate(p.Txs),
			model.Validate(p.Positions), model.Validate(p.Position))
	}
	if err != nil {
		return malformed(err)
	}
	p.Snapshot, p.At = in.restarts() && !in.late, in.At
	p.Candles = slices.DeleteFunc(p.Candles, model.Candle.Filler)
	return nil
}

func (p *payload) marketStats() []model.MarketStats { return append(p.PerpStats, p.SpotStats...) }

// payloadState is the stateDecoder of every channel but books.
type payloadState[T any] struct {
	merge func(p *payload, snapshot bool)
	copy  func() T
	order int64
	frame payload
}

func (s *payloadState[T]) apply(in input) error {
	p := &s.frame
	if err := p.decode(in); err != nil {
		return err
	}
	s.merge(p, in.snapshot())
	switch stamp := in.Timestamp(); {
	case p.Height != nil:
		s.order = *p.Height
	case p.Ticker != nil:
		s.order = p.Nonce
	case !stamp.IsZero():
		s.order = stamp.UnixMilli()
	}
	return nil
}

func (s *payloadState[T]) version() int64  { return s.order }
func (s *payloadState[T]) state(options) T { return s.copy() }

// newest makes decoders of a state that each frame gives whole.
func newest[T any](pick func(*payload) *T) func() stateDecoder[T] {
	return func() stateDecoder[T] {
		var value T
		return &payloadState[T]{
			merge: func(p *payload, snapshot bool) {
				if given := pick(p); given != nil {
					value = *given
				} else if snapshot {
					value = *new(T)
				}
			},
			copy: func() T { return value },
		}
	}
}

// unsequenced is embedded by the decoders whose rows have no sequence number. A snapshot of theirs can never
// show that nothing was missed before it.
type unsequenced struct{}

func (unsequenced) continues(input) bool { return false }

// rowDecoder decodes events of one kind of row.
type rowDecoder[T any] struct {
	unsequenced
	pick  func(*payload) []T
	cache rowCache[T]
	at    time.Time
	frame payload
}

func rows[T any](pick func(*payload) []T, m rowCache[T]) topic[Event[T]] {
	return events(&rowDecoder[T]{pick: pick, cache: m})
}

func (d *rowDecoder[T]) decode(in input, events []Event[T]) ([]Event[T], error) {
	p := &d.frame
	if err := p.decode(in); err != nil {
		return events, err
	}
	if news := d.cache.add(in, d.pick(p)); len(news) > 0 || p.Snapshot {
		events = append(events, Event[T]{news, p.Snapshot, p.At})
	}
	d.at = p.At
	return events, nil
}

func (d *rowDecoder[T]) snapshot() Event[T] { return Event[T]{d.cache.snapshot(), true, d.at} }
