package rest

import (
	"context"
	"iter"
	"maps"
	"net/url"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// A page is the reply of an endpoint that pages by cursor.
type page[T any] interface {
	content() (rows []T, next string)
	key(row T) rowKey
}

type rowKey struct {
	market model.MarketID
	id     int64
}

// byCursor yields the rows of one page after another, until the cursor is empty or repeats. It
// drops rows that the page before had, since a venue that repeats a cursor may repeat its page.
func byCursor[P page[T], T any](ctx context.Context, c *Client, endpoint consts.Endpoint, first url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query := maps.Clone(first)
		used := map[string]bool{"": true}
		previous := map[rowKey]bool{}
		for {
			reply, err := get[P](ctx, c, endpoint, query)
			if err != nil {
				yield(*new(T), err)
				return
			}
			rows, next := reply.content()
			for _, row := range rows {
				if !previous[reply.key(row)] && !yield(row, nil) {
					return
				}
			}
			if used[next] {
				return
			}
			used[next] = true
			query.Set("cursor", next)
			clear(previous)
			for _, row := range rows {
				previous[reply.key(row)] = true
			}
		}
	}
}

type accountPage struct {
	Accounts    []model.Account `json:"accounts"`
	SubAccounts []model.Account `json:"sub_accounts"`
	Next        string          `json:"next_cursor"`
}

func (p accountPage) content() ([]model.Account, string) {
	return append(p.Accounts, p.SubAccounts...), p.Next
}
func (accountPage) key(a model.Account) rowKey { return rowKey{id: int64(a.Index)} }

type orderPage struct {
	Orders []model.Order `json:"orders"`
	Next   string        `json:"next_cursor"`
}

func (p orderPage) content() ([]model.Order, string) { return p.Orders, p.Next }
func (orderPage) key(o model.Order) rowKey           { return rowKey{o.Market, int64(o.Index)} }

type tradePage struct {
	Trades []model.Trade `json:"trades"`
	Next   string        `json:"next_cursor"`
}

func (p tradePage) content() ([]model.Trade, string) { return p.Trades, p.Next }
func (tradePage) key(t model.Trade) rowKey           { return rowKey{t.Market, int64(t.ID)} }

type fundingPage struct {
	Fundings []model.PositionFunding `json:"position_fundings"`
	Next     string                  `json:"next_cursor"`
}

func (p fundingPage) content() ([]model.PositionFunding, string) { return p.Fundings, p.Next }
func (fundingPage) key(f model.PositionFunding) rowKey           { return rowKey{f.Market, f.ID} }
