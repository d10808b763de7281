// Package feed keeps the venue's channels subscribed, and delivers them as typed streams.
//
// Open a stream, such as [Feed.Book], range over it, and close it when you are done. The [Feed] does
// the rest within the budget: it opens sockets as they fill, subscribes once however many streams want
// a channel, and subscribes again after an outage.
//
//	book := f.Book(eth)
//	defer book.Close()
//	for b, err := range book.Updates(ctx) {
//		if err != nil {
//			continue // not current: stop quoting until the next value
//		}
//		bid, _ := b.Bids.Best()
//	}
//
// A stream is stale within seconds of its socket falling silent or behind. A [Redundant] one is held
// on two sockets, and outlives the failure of either.
//
// No consumer can hold up a socket or grow memory. A [Latest] gives the newest state and skips what
// the consumer was too slow for. A [Stream] of events has a bounded queue, and yields an error at
// every point where events may be missing.
package feed
