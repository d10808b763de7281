// Package ws opens one WebSocket to the venue, and carries raw frames on it within a budget. Most
// programs want package feed, which builds typed streams on it.
//
//	conn, err := ws.Dial(ctx, ws.Config{URL: url, Account: account, Handle: handle})
//	...
//	defer conn.Close()
//	err = conn.Request(ctx, ws.Request{Channel: "order_book/0"})
//
// A [Conn] reads on a goroutine that never waits for a limiter or a write, and hands every frame
// to [Config.Handle]. It keeps itself alive, answers the venue's pings, tells [Config.Stale] when it
// falls silent or behind, and closes if it stays so. There are two ways to write:
//
//   - [Conn.Request] subscribes or unsubscribes. It waits for the message and in-flight limits,
//     matches the answer, and sends the frame again if the venue throttled it.
//   - [Conn.Write] sends at once what the caller already has a permit for, such as a transaction.
//
// [Dial] opens one socket. [Keep] holds one open through outages and deployments. Neither
// remembers subscriptions: package feed does that.
package ws
