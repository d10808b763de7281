package accounts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

// DialEndpoint is the name under which opening a socket is charged to an address.
const DialEndpoint consts.Endpoint = "stream"

// burstTime is how long a burst of reads may take to arrive.
const burstTime = time.Second

// Read is a read whose payers are known.
type Read struct {
	directory *Directory
	endpoint  consts.Endpoint
	snapshot
}

// Read finds who pays for a client's read. One with a token is charged to the token's address. The
// venue counts one with a bad token against the IP, so that is charged as well unless the token is likely good.
func (d *Directory) Read(ctx context.Context, client string, token wire.Token, endpoint consts.Endpoint) Read {
	s := snapshot{payer: d.ip, goodToken: true}
	if token.Live() {
		s = d.use(token.Account, token, token.Signs())
		if s.awaitLookup(ctx) {
			s = d.use(token.Account, token, token.Signs())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	b := &s.payer.burst
	if client != b.client {
		b.client, b.otherRead = client, b.lastRead
	}
	b.lastRead = time.Now()
	return Read{d, endpoint, s}
}

// Queue names the limits that the read waits for.
func (r Read) Queue() string { return r.payer.name }

// Delay returns the least time that the read would wait in the budget's queue.
func (r Read) Delay() time.Duration {
	delay := r.payer.ReadDelay(r.endpoint, budget.Normal)
	if !r.goodToken {
		delay = max(delay, r.directory.ip.ReadDelay(r.endpoint, budget.Normal))
	}
	return delay
}

// Admit charges the read by way of take, which is [budget.Account.Read] or [budget.Account.TryRead].
func (r Read) Admit(ctx context.Context, p budget.Priority,
	take func(*budget.Account, context.Context, consts.Endpoint, budget.Priority) (budget.Permit, error),
) (permit budget.Permit, err error) {
	var ipPermit budget.Permit
	if !r.goodToken {
		if ipPermit, err = take(r.directory.ip.Account, ctx, r.endpoint, p); err != nil {
			return permit, err
		}
	}
	if permit, err = take(r.payer.Account, ctx, r.endpoint, p); err != nil {
		ipPermit.Rollback()
		return permit, err
	}
	ipPermit.Abandon()
	if r.account != nil {
		r.directory.record(r.account, r.payer, event{endpoint: r.endpoint})
	}
	return permit, nil
}

// burst is the recent reads on one set of limits. It tells one client's burst on an idle budget, which
// is better sent at once, from a flood, which must be spread out or it would spend everyone's minute.
type burst struct {
	client              string // the latest to read
	lastRead, otherRead time.Time
	began               time.Time // when a read first had to wait, after a minute in which none did
	lastWait            time.Time
	waiting             int
	fits                bool // it stays true for the whole burst, whose room shrinks as it leaves
}

// Waiting notes that the read waits, until done is called. It calls release if the read turns out to
// be part of a burst: one client has the limits to itself, and all that wait fit in the minute.
func (r Read) Waiting(release func()) (done func()) {
	mu, b := &r.directory.mu, &r.payer.burst
	mu.Lock()
	defer mu.Unlock()
	if time.Since(b.lastWait) > consts.Period {
		b.began, b.fits = time.Now(), false
	}
	b.lastWait, b.waiting = time.Now(), b.waiting+1
	early := time.Since(b.began) < burstTime
	timer := time.AfterFunc(burstTime, func() {
		mu.Lock()
		defer mu.Unlock()
		if early && (b.fits || b.waiting <= r.payer.ReadRoom(r.endpoint) && time.Since(b.otherRead) > consts.Period) {
			b.fits = true
			release()
		}
	})
	return func() {
		timer.Stop()
		mu.Lock()
		defer mu.Unlock()
		b.waiting--
	}
}

// Dial charges a socket to every address, since a dial names no account and the venue may count it
// against any that the IP uses. It waits for those that have an account, and then calls open, which
// pays the IP's part.
func (d *Directory) Dial(ctx context.Context, p budget.Priority, open func() error) (err error) {
	payers := d.payers()
	permits := make([]budget.Permit, len(payers))
	for i := 0; i < len(payers) && err == nil; i++ {
		permits[i], err = payers[i].Read(ctx, DialEndpoint, p)
	}
	if err == nil {
		err = open()
	}
	outcome := err
	if errors.Is(err, model.ErrRefused) { // open has reported it, and the addresses need not pause
		outcome = model.ErrUnknown
	}
	for i := range permits {
		permits[i].Settle(outcome)
	}
	if errors.Is(err, model.ErrNotSent) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	dial := event{endpoint: DialEndpoint}
	d.dials.add(dial) // for addresses that are found later
	for _, addr := range d.addresses {
		if !slices.Contains(payers, addr) {
			dial.applyTo(addr)
		}
	}
	return err
}

func (d *Directory) payers() (payers []*address) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.accounts {
		if !slices.Contains(payers, a.payer) {
			payers = append(payers, a.payer)
		}
	}
	return payers
}
