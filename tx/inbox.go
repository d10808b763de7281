package tx

import (
	"encoding/hex"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

// Inbox is where a trader takes in the account's streams. Its methods never wait.
type Inbox struct{ t *Trader }

// Inbox returns the trader's inbox. lighter.Connect feeds it.
func (t *Trader) Inbox() Inbox { return Inbox{t} }

// Orders takes in changed orders, or a snapshot of the open ones. Whatever a snapshot lacks is
// looked up, since it may have ended unseen, and is off the book if it was on before the outage.
func (in Inbox) Orders(orders []model.Order, snapshot bool) {
	t := in.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if snapshot {
		// Until the stream has carried news, it may be one that never does. But a cancel may have
		// taken effect while it was cut off, which a silent socket is for a while before it shows.
		soundTill := t.outageAt.Add(-consts.IdleClose)
		for o := range t.open {
			o.suspect = o.left() && (o.suspect || t.streamed || !o.cancelled() || o.cancel.answered.After(soundTill))
			o.unlisted = o.unlisted || t.streamed && t.outage && t.wouldBeListed(o, t.outageAt.Add(-settleTime))
			o.lookups, o.nextLookup = 0, time.Time{}
		}
		t.changed.wake()
	}
	defer t.kick()
	t.subscribed, t.streamed, t.outage = true, t.streamed || !snapshot, false
	for i := range orders {
		t.observe(&orders[i], t.now())
	}
}

// Positions takes in changed positions, or a snapshot of them all.
func (in Inbox) Positions(positions []model.Position, snapshot bool) {
	t := in.t
	t.mu.Lock()
	defer t.mu.Unlock()
	t.positions.take(positions, snapshot)
	t.positions.live, t.positions.heard = true, t.now()
}

// Txs takes in the outcomes of transactions.
func (in Inbox) Txs(txs []model.Tx) {
	t := in.t
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	for i := range txs {
		if a := t.pending[parseHash(txs[i].Hash)]; a != nil {
			t.report(a, &txs[i])
		}
	}
}

// Outage says that the order stream is down until its next snapshot.
func (in Inbox) Outage() {
	in.t.mu.Lock()
	defer in.t.mu.Unlock()
	if !in.t.outage {
		in.t.outage, in.t.outageAt = true, time.Now()
	}
}

// PositionOutage says that the position stream is down until its next snapshot.
func (in Inbox) PositionOutage() {
	in.t.mu.Lock()
	defer in.t.mu.Unlock()
	in.t.positions.live = false
}

// Stale reports whether the stream of orders or of positions is down, as both are for a moment after
// the start. What the trader shows then comes from reads over REST, and may be well out of date.
func (t *Trader) Stale() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.subscribed || t.outage || !t.positions.live
}

// parseHash returns the zero hash for text that is not one.
func parseHash(text string) (h sign.Hash) {
	if b, err := hex.DecodeString(strings.TrimPrefix(text, "0x")); err == nil && len(b) == len(h) {
		h = sign.Hash(b)
	}
	return h
}
