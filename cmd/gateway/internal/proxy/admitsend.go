package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/cmd/gateway/internal/keyqueue"
	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/ratelimit"
)

// maxQueueDelay is how long past TxWait a send may be held up by those ahead of it.
const maxQueueDelay = 5 * time.Second

// outgoing is one send, by either transport.
type outgoing struct {
	*keyqueue.Ticket
	charge   accounts.Send
	client   *client
	permit   budget.Permit
	admitted bool
	id       string    // on a socket
	expires  time.Time // when an answer on a socket is no longer expected
}

// join puts a send in its key's queue, and admits it if that takes no wait. Asking Redis is a wait.
func (p *Proxy) join(v caller, send request.Send, socket keyqueue.SocketID) *outgoing {
	ticket, ready := p.queues.Join(send, socket, p.config.Load().TxWait)
	out := &outgoing{Ticket: ticket, client: p.client(v.clientName(&send.Key))}
	out.charge = accounts.Send{Send: &ticket.Send, Client: out.client.Name}
	if socket != keyqueue.REST {
		out.charge.Via = budget.Socket
	}
	if ready && p.options.Store == nil {
		out.permit, out.admitted = p.accounts.TrySend(context.Background(), &out.charge)
	}
	return out
}

// admitSend waits for a send's turn on its key and then for the budget. The end of ctx withdraws
// it. The end of waiting only stops an order from waiting for room, as does a cancel behind it.
func (p *Proxy) admitSend(ctx, waiting context.Context, out *outgoing) error {
	ctx, cancel := context.WithDeadline(ctx, out.Deadline.Add(maxQueueDelay))
	defer cancel()
	defer out.client.waitingSends.Add(-1)
	if queued := out.client.waitingSends.Add(1); out.Cancels() {
		waiting = ctx
	} else if queued > int64(p.config.Load().MaxQueued) {
		out.Fail(ratelimit.ErrQueueFull)
		return ratelimit.ErrQueueFull
	}
	waiting, interrupt := context.WithCancel(waiting)
	defer interrupt()
	err := out.Wait(ctx, interrupt)
	if err == nil {
		out.permit, err = p.accounts.Send(ctx, waiting, out.Deadline, &out.charge)
	}
	if errors.Is(err, ratelimit.ErrBadCost) { // which is no fault of those behind it
		out.Fail(ratelimit.ErrLimited)
	} else if err != nil {
		out.Fail(err)
	}
	return err
}
