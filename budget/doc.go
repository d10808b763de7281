// Package budget keeps a program within Lighter's rate limits. It knows what each request costs, who
// shares each limit, and what to do after a refusal.
//
// A lighter.Client does all of this for you. The package sends nothing itself, so it can also pace
// any other Lighter client:
//
//	b, err := budget.Shared(venueURL, budget.Config{})
//	account, err := b.Account(budget.AccountConfig{L1Address: address, Signer: true})
//	client := &http.Client{Transport: account.Transport(nil)} // reads now wait for room
//
//	permit, err := account.Send(ctx, budget.Order, consts.TxCreateOrder)
//	err = signAndSend() // take the nonce only now, so that nothing goes stale in the queue
//	permit.Settle(err)
//
// A [Budget] stands for one IP at one venue. It paces socket frames ([Budget.Frame]), and has an
// [Account] for each L1 address and one for anonymous requests. An Account paces reads, dials and
// transactions. Requests wait by [Priority], and take all their limits at once or none.
//
// The venue counts a request when it arrives, so a charge lasts from admission until a minute
// after the answer. Every [Permit] must therefore be ended, and a [Frame] answered or left to its
// deadline.
//
// The Budget from [Shared] is kept on disk. It survives a restart, and the user's other processes on
// the machine share it.
package budget
