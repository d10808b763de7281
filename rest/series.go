package rest

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// Span selects a market's rows that start at or after From, and before To.
type Span struct {
	Market     model.MarketID
	Resolution model.Resolution
	From       time.Time // required
	To         time.Time // zero means now
}

// Candles yields a market's trade candles, oldest first. The one for the present is still open.
// Fillers, which have no prices, are left out.
func (c *Client) Candles(ctx context.Context, span Span) iter.Seq2[model.Candle, error] {
	return byTime[candleSeries](ctx, c, consts.Candles, consts.MaxCandles, span)
}

// MarkPriceCandles is [Client.Candles] for the mark price.
func (c *Client) MarkPriceCandles(ctx context.Context, span Span) iter.Seq2[model.Candle, error] {
	return byTime[candleSeries](ctx, c, consts.MarkPriceCandles, consts.MaxCandles, span)
}

// Fundings yields a market's funding by [model.Hour] or [model.Day], oldest first.
func (c *Client) Fundings(ctx context.Context, span Span) iter.Seq2[model.Funding, error] {
	return byTime[fundingSeries](ctx, c, consts.Fundings, consts.MaxFundings, span)
}

// A series is the reply of an endpoint that pages by time.
type series[T any] interface {
	rows() []T
	timeOf(row T) time.Time
	filler(row T) bool
	offers(model.Resolution) bool
}

// byTime cuts a span into windows that each fit one reply of at most maxRows.
func byTime[S series[T], T any](ctx context.Context, c *Client, endpoint consts.Endpoint, maxRows int, span Span) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := span.check((*new(S)).offers(span.Resolution)); err != nil {
			yield(*new(T), fmt.Errorf("GET %s: %w", endpoint.Path(), model.NotSent(err)))
			return
		}
		step := span.Resolution.Duration()
		end := c.clock.Now().Add(step) // a step past the present, as the clock is only an estimate
		if !span.To.IsZero() && span.To.Before(end) {
			end = span.To
		}
		for window := span; window.From.Before(end); window.From = window.To {
			window.To = window.From.Add(min(step*time.Duration(maxRows-spareRows), end.Sub(window.From)))
			rows, err := readWindow[S](asHistory(ctx), c, endpoint, window)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, row := range rows {
				if !(*new(S)).filler(row) && !yield(row, nil) {
					return
				}
			}
		}
	}
}

// spareRows is room for a step beyond each end of a window, both ends counted. Asking for them
// makes the result the same however the venue rounds or closes a range.
const spareRows = 3

// readWindow returns the window's rows in order. The venue silently drops the oldest rows past a
// cap that may change, so while the start of the window is missing, it asks for that again.
func readWindow[S series[T], T any](ctx context.Context, c *Client, endpoint consts.Endpoint, window Span) ([]T, error) {
	step := window.Resolution.Duration()
	var all []T
	for {
		reply, err := get[S](ctx, c, endpoint, url.Values{
			"market_id":       number(window.Market),
			"resolution":      {string(window.Resolution)},
			"start_timestamp": number(max(window.From.Add(-step).Unix(), 0)),
			"end_timestamp":   number(window.To.Add(step).Unix()),
			"count_back":      number(window.To.Sub(window.From)/step + spareRows),
		})
		if err != nil {
			return nil, err
		}
		rows := slices.DeleteFunc(reply.rows(), func(row T) bool {
			return reply.timeOf(row).Before(window.From) || !reply.timeOf(row).Before(window.To)
		})
		if len(rows) == 0 {
			return all, nil
		}
		slices.SortFunc(rows, func(a, b T) int { return reply.timeOf(a).Compare(reply.timeOf(b)) })
		rows = slices.CompactFunc(rows, func(a, b T) bool { return reply.timeOf(a).Equal(reply.timeOf(b)) })
		all = append(rows, all...)
		window.To = reply.timeOf(all[0])
		if window.To.Sub(window.From) < step {
			return all, nil
		}
	}
}

func (s Span) check(offered bool) error {
	switch {
	case !offered:
		return fmt.Errorf("no resolution %q", s.Resolution)
	case s.From.Unix() < 0:
		return fmt.Errorf("span from %v: want a From in 1970 or later", s.From)
	case !s.To.IsZero() && s.To.Before(s.From):
		return fmt.Errorf("span from %v to %v: it ends before it starts", s.From, s.To)
	}
	return nil
}

type candleSeries struct {
	Candles []model.Candle `json:"c"`
}

func (s candleSeries) rows() []model.Candle          { return s.Candles }
func (candleSeries) timeOf(c model.Candle) time.Time { return c.Time }
func (candleSeries) filler(c model.Candle) bool      { return c.Filler() }
func (candleSeries) offers(r model.Resolution) bool  { return r.Duration() > 0 }

type fundingSeries struct {
	Fundings []model.Funding `json:"fundings"`
}

func (s fundingSeries) rows() []model.Funding          { return s.Fundings }
func (fundingSeries) timeOf(f model.Funding) time.Time { return f.Time }
func (fundingSeries) filler(model.Funding) bool        { return false }
func (fundingSeries) offers(r model.Resolution) bool   { return r == model.Hour || r == model.Day }
