package tx

import (
	"cmp"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// snapshotLag is how old a snapshot can be when it comes. The feed calls a socket stale that is further behind.
const snapshotLag = 5 * time.Second

// Inbox is where a trader takes in the account's streams. Its methods never wait.
type Inbox struct{ t *Trader }

// InboxOf returns a trader's inbox. lighter.Connect feeds it.
func InboxOf(t *Trader) Inbox { return Inbox{t} }

// Orders takes in changed orders, or a snapshot of the open ones.
func (in Inbox) Orders(rows []model.Order, snapshot bool) {
	t, now := in.t, time.Now()
	t.update(func() {
		if snapshot {
			t.orders.takeSnapshot(rows, now)
			return
		}
		for i := range rows {
			t.streams.orders.updated(rows[i].TransactionTime)
			t.orders.observe(&rows[i], fromUpdate, now)
		}
	})
}

func (s *orders) takeSnapshot(rows []model.Order, now time.Time) {
	stream := &s.t.streams.orders
	stream.snapshot()
	if !s.t.positions.overdue(now) { // they may be on another socket
		s.t.streams.suspectAt = time.Time{}
	}
	for i := range rows {
		s.observe(&rows[i], fromSnapshot, now)
	}
	for o := range s.open {
		o.lookups = backoff{}
		switch {
		case o.epoch == stream.epoch:
		case o.phase == life.Live && o.epoch != 0 && now.Sub(o.liveAt) > snapshotLag: // the snapshot cannot be too old to have it
			o.move(life.Remove)
			s.t.reconciler.droppedAt = now
		default:
			o.move(life.Omit)
		}
	}
	s.t.halt.wake()
}

// Positions takes in changed positions, or a snapshot of them all.
func (in Inbox) Positions(rows []model.Position, snapshot bool) {
	in.t.update(func() {
		// An update cannot put the stream right, since it may be behind in any market. Until a snapshot does, reads are newer.
		stream, positions := &in.t.streams.positions, &in.t.positions
		if snapshot {
			stream.snapshot()
			rows = positions.withFlat(rows)
			oldest := time.Now().Add(-snapshotLag)
			if slices.ContainsFunc(rows, func(row model.Position) bool { return positions.undoes(row, oldest) }) {
				stream.missed(never)
			}
		}
		if stream.live() {
			positions.take(rows)
		}
	})
}

// Txs takes in the outcomes of transactions, other programs' too.
func (in Inbox) Txs(rows []model.Tx, snapshot bool) {
	byNonce := func(a, b model.Tx) int { return cmp.Compare(a.Nonce, b.Nonce) }
	if !slices.IsSortedFunc(rows, byNonce) {
		rows = slices.SortedStableFunc(slices.Values(rows), byNonce)
	}
	t := in.t
	t.update(func() {
		epoch := t.streams.txs.current()
		t.streams.heardAt = time.Now()
		if snapshot {
			epoch = 0 // it need not have every transaction
			t.streams.txs.snapshot()
		}
		for i := range rows {
			if !snapshot {
				t.streams.txs.updated(rows[i].TransactionTime)
			}
			t.takeTx(&rows[i], epoch, snapshot)
		}
	})
}

// takeTx takes in one transaction. Even one that is not ours can use up a nonce, or clear the switch.
func (t *Trader) takeTx(tx *model.Tx, epoch nonce.Epoch, old bool) {
	hash := parseHash(tx.Hash)
	if at := t.attempts[hash]; at != nil {
		at.report(tx, epoch)
		return
	}
	if !t.streams.hashesAgree || hash == (sign.Hash{}) || tx.Status < model.TxExecuted || tx.Account != t.cfg.Account {
		return
	}
	if tx.Type == consts.TxCancelAll && !old && t.deadMan.clearedBy(tx) {
		t.deadMan.cleared()
	}
	for _, k := range t.keys {
		if k.Index == tx.KeyIndex {
			k.nonces.Executed(tx.Nonce, nil, epoch)
			k.review()
		}
	}
}

// Outage says that the order stream is down until its next snapshot.
func (in Inbox) Outage() { in.down(&in.t.streams.orders) }

// PositionOutage says the same of the position stream.
func (in Inbox) PositionOutage() { in.down(&in.t.streams.positions) }

// TxOutage says the same of the stream of transactions.
func (in Inbox) TxOutage() { in.down(&in.t.streams.txs) }

func (in Inbox) down(s *stream) { in.t.update(func() { s.enter(streamDown) }) }
