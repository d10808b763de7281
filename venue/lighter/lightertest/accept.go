package lightertest

import (
	"time"
)

// accept is the API server: it refuses a send whole, or queues it whole for the sequencer and
// writes the reply's fields.
func (v *Venue) accept(e *encoder, req Request, s *send, f Fault) *refusal {
	if v.cfg.RestrictedRegion {
		return errRestricted
	}
	if s.bad != nil {
		return s.bad
	}
	if exceeds(len(s.txs), either(req.Socket == 0, v.limits.HTTPBatch, v.limits.SocketBatch)) {
		return invalid(21514, "too many txs in the batch")
	}
	a := v.accounts[s.txs[0].Account]
	key, r := a.usableKey(s.txs[0].Key)
	if r != nil {
		return r
	}
	if r := v.checkSequence(s.txs, key.Nonce); r != nil {
		return r
	}

	// Each joins the account's queue as it is checked, so that it counts in the checks of the next.
	var (
		queue []*queuedTx
		cost  int64
	)
	for _, tx := range s.txs {
		q := &queuedTx{
			Tx: tx.Tx, hash: tx.hash, info: tx.info, expiredAt: tx.body["ExpiredAt"], queuedAt: v.Now(),
			account: a, key: key, epoch: key.epoch, signed: tx,
		}
		queue = append(queue, q)
		r = v.check(q)
		if r != nil {
			break
		}
		a.queue = append(a.queue, q)
		if a.wallet.hasQuota() && tx.spendsQuota() {
			cost++
		}
	}
	w := a.wallet
	free := cost > 0 && !s.batch && v.limits.FreeTxEvery > 0 && !req.At.Before(w.freeTxAt)
	if r == nil && !free && cost > w.quota {
		r = errQuota
	}
	if r != nil {
		for _, q := range queue {
			q.withdraw()
		}
		return r
	}
	if free {
		w.freeTxAt, cost = req.At.Add(v.limits.FreeTxEvery), 0
	}
	w.quota -= cost
	for _, q := range queue {
		v.enqueue(q, f.Drop)
	}
	v.replicate(a)

	e.number("code", 200)
	if w.hasQuota() && cost == 0 {
		e.text("message", `{"ratelimit": "didn't use volume quota"}`)
	}
	if s.batch {
		e.array("tx_hash", func() {
			for _, q := range queue {
				e.Str(q.Hash)
			}
		})
	} else {
		e.text("tx_hash", queue[0].Hash)
	}
	e.number("predicted_execution_time_ms", v.onClock(key.busyTill).UnixMilli())
	if cost > 0 && (req.Socket == 0 || !v.cfg.Readings.NoQuotaOnSocket) {
		e.number("volume_quota_remaining", w.quota)
	}
	if limit := v.limits.Premium.Sends; v.cfg.Readings.RemainingSends && w.tier == Premium && req.Socket == 0 && limit > 0 {
		e.number("remaining_send_tx", int64(w.sends.Left(v.perMinute(limit, v.limits.Neighbour.Sends), req.At)))
	}
	return nil
}

// checkSequence checks that transactions are of one key, signed, and follow on from its next nonce.
func (v *Venue) checkSequence(txs []*signedTx, next int64) *refusal {
	for i, tx := range txs {
		skips := tx.attributes[attrSkipNonce] == 1 && tx.Nonce > next && tx.Nonce < 1<<47 && (next > 0 || !v.cfg.Readings.RefuseFirstSkip)
		switch {
		case tx.Account != txs[0].Account || tx.Key != txs[0].Key:
			return invalid(21121, "all txs in a batch must have the same account and api key")
		case bodyFields[tx.Type] == nil:
			return invalid(21505, "unsupported tx type")
		case tx.forged:
			return refuse(BadSignature, 21120, "invalid signature")
		case tx.Nonce != next && !skips:
			return either(i == 0, errNonce, refuse(BadNonce, 21105, "batch tx nonce is not increasing"))
		}
		next = tx.Nonce + 1
	}
	return nil
}

// speedBump is how long the account's tier holds a transaction back.
func (v *Venue) speedBump(q *queuedTx) time.Duration {
	l := v.limits.of(q.account.wallet.tier)
	switch {
	case q.Type == TxCancel || q.Type == TxCancelAll || q.Type == TxModify:
		return max(0, l.CancelDelay)
	case len(q.orders) > 0 && q.orders[0].TimeInForce != postOnly:
		return max(0, l.TakerDelay)
	}
	return 0
}
