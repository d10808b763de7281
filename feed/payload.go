package feed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// Event is one frame's rows. A stream of them begins with a snapshot, and has another after every
// error. If the channel was live before the stream joined, or the consumer overflowed, that snapshot
// is made from what the feed has seen: it has the open orders, say, but no past fills.
type Event[T any] struct {
	Rows []T
	// Snapshot means that the rows replace all that came before. Otherwise they are changes.
	Snapshot bool
	At       time.Time // when it was read
}

// payload has the fields of every channel but books and trades, which have faster decoders.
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
}

func decodePayload(frame ws.Frame) (*payload, error) {
	p := &payload{AccountEvent: AccountEvent{Snapshot: frame.Kind == ws.Snapshot, At: frame.At}}
	if err := model.Unmarshal(frame.Data, p); err != nil {
		return nil, malformed(err)
	}
	return p, nil
}

func (p *payload) marketStats() []model.MarketStats { return append(p.PerpStats, p.SpotStats...) }

// merged decodes a state.
type merged[T any] struct {
	merge func(*payload)
	copy  func() T
}

func (m merged[T]) decode(frame ws.Frame, _ []T) ([]T, error) {
	p, err := decodePayload(frame)
	if err == nil {
		m.merge(p)
	}
	return nil, err
}

func (m merged[T]) state(options) T { return m.copy() }

// newest decodes a state that each frame gives whole.
func newest[T any](pick func(*payload) *T) stateDecoder[T] {
	var value T
	return merged[T]{
		merge: func(p *payload) {
			if given := pick(p); given != nil {
				value = *given
			} else if p.Snapshot {
				value = *new(T)
			}
		},
		copy: func() T { return value },
	}
}

// rowDecoder decodes events of one kind of row.
type rowDecoder[T any] struct {
	pick   func(*payload) []T
	memory memory[T]
	at     time.Time
}

func rows[T any](pick func(*payload) []T, m memory[T]) decoder[Event[T]] {
	return &rowDecoder[T]{pick: pick, memory: m}
}

func (d *rowDecoder[T]) decode(frame ws.Frame, events []Event[T]) ([]Event[T], error) {
	p, err := decodePayload(frame)
	if err != nil {
		return events, err
	}
	d.at = p.At
	if news := d.memory.absorb(d.pick(p), p.Snapshot); len(news) > 0 || p.Snapshot {
		events = append(events, Event[T]{news, p.Snapshot, p.At})
	}
	return events, nil
}

func (d *rowDecoder[T]) recall() Event[T] { return Event[T]{d.memory.recall(), true, d.at} }

// A memory is what a channel keeps of its rows, for the streams that did not see its snapshot.
type memory[T any] interface {
	// absorb takes in a frame's rows, and returns those that are news.
	absorb(rows []T, snapshot bool) []T
	recall() []T
}

// passing keeps nothing.
type passing[T any] struct{}

func (passing[T]) absorb(rows []T, _ bool) []T { return rows }
func (passing[T]) recall() []T                 { return nil }

// lastRow keeps one row.
type lastRow[T any] struct{ last []T }

func (l *lastRow[T]) absorb(rows []T, snapshot bool) []T {
	if len(rows) > 0 || snapshot {
		l.last = rows[max(0, len(rows)-1):]
	}
	return rows
}

func (l *lastRow[T]) recall() []T { return l.last }

// table keeps the newest row for each key.
type table[K cmp.Ordered, T any] struct {
	key  func(T) K
	gone func(T) bool // if set, says which rows to drop
	rows map[K]T
}

func (t *table[K, T]) absorb(rows []T, snapshot bool) []T {
	if snapshot {
		t.rows = make(map[K]T, len(rows))
	}
	for _, row := range rows {
		if t.gone != nil && t.gone(row) {
			delete(t.rows, t.key(row))
		} else {
			t.rows[t.key(row)] = row
		}
	}
	return rows
}

func (t *table[K, T]) recall() []T {
	return slices.SortedFunc(maps.Values(t.rows), func(a, b T) int { return cmp.Compare(t.key(a), t.key(b)) })
}

// fills keeps only what it takes to deliver each trade once.
type fills map[model.MarketID]*tape

func (f fills) absorb(trades []model.Trade, snapshot bool) []model.Trade {
	if snapshot {
		for _, t := range f {
			t.rewind()
		}
	}
	slices.SortFunc(trades, func(a, b model.Trade) int { return cmp.Compare(a.ID, b.ID) })
	news := trades[:0]
	for _, trade := range trades {
		if f[trade.Market] == nil {
			f[trade.Market] = new(tape)
		}
		if f[trade.Market].isNew(trade.ID, snapshot) {
			news = append(news, trade)
		}
	}
	return news
}

func (fills) recall() []model.Trade { return nil }
