package budget

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

const (
	// orderFloor is the units that orders leave for heartbeats, exits and cancel-alls.
	orderFloor = 10
	// lowVolume is a balance at which senders may stop paying. No reply then states it, so it has to be read.
	lowVolume = 100
	// volumeRetry is how long a low balance is believed. Fills that this process never sees earn quota too.
	volumeRetry = time.Minute
	// urgentRetry is how long a protective send or a cancel-all believes an empty balance.
	urgentRetry = 4 * time.Second
	// urgentClaimWait is how long they count the claims of sends that have had no answer, and may be lost.
	urgentClaimWait = 2 * time.Second
	// keptFor is how long the free transaction is kept for a protective send that is overdue.
	keptFor = time.Minute
)

// Volume is the volume quota of an L1 address on Plus or Premium: a balance that orders, modifies
// and cancel-alls spend, and that only fills earn. Besides the balance, one single transaction is
// free every [consts.FreeTxInterval]. No wait brings more, so nothing here waits.
//
// Orders leave the last 10 units for heartbeats, exits and cancel-alls. The
// balance is whatever the venue last said, and counts as ample until it says. A Volume is safe for
// concurrent use.
type Volume struct {
	mu        sync.Mutex
	known     bool
	balance   int64
	claimed   int64     // by sends that are unanswered
	claimedAt time.Time // of the latest such send
	freeAt    time.Time // when the next transaction is free
	keptAt    time.Time // when a protective send will want the free one
	statedAt  time.Time // when the venue last stated the balance
	earned    bool      // an order has filled since the venue last stated the balance
}

// Volume returns the address's volume quota.
func (a *Account) Volume() *Volume { return &a.volume }

// Balance returns what the venue last reported, less what has been sent since, if that still holds.
func (v *Volume) Balance() (units int64, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return max(v.balance-v.claimed, 0), v.known
}

// Set records a balance that the venue has reported.
func (v *Volume) Set(units int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.state(units)
}

// Outdated reports whether the balance is worth reading from the venue. It is if the venue has not stated it
// for a minute, and it is low or an order has filled since.
func (v *Volume) Outdated() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !v.statedAt.IsZero() && time.Since(v.statedAt) > volumeRetry && (v.earned || v.balance <= lowVolume)
}

// Earned says that an order has filled, which has earned at least a unit.
func (v *Volume) Earned() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.earned = true
}

// KeepFree says that a protective send, such as a heartbeat, is due at a time. While the balance is
// down to its floor, orders leave it the free transaction.
func (v *Volume) KeepFree(at time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.keptAt = at
}

// Allowance returns how many units a priority may spend now, and its wait for a free transaction.
func (v *Volume) Allowance(p Priority) (units int64, free time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.allowance(p, time.Now())
}

func (v *Volume) allowance(p Priority, now time.Time) (units int64, free time.Duration) {
	floor, freeAt, retry, yields := int64(0), v.freeAt, urgentRetry, false
	if p < Protective {
		floor, retry = orderFloor, volumeRetry
		until := v.keptAt.Add(keptFor)
		if now.Before(until) && v.keptAt.Sub(now) < consts.FreeTxInterval && until.After(freeAt) {
			freeAt, yields = until, v.balance == 0
		}
	}
	// The venue states the balance only in its reply to a send, so now and then one send may go to find out.
	// That is safe if the balance is empty, or has enough to spare. But it must not use up a free transaction
	// that is being kept.
	mayAsk := v.earned || now.Sub(v.statedAt) >= retry && (v.balance == 0 || v.balance > orderFloor/2)
	units = v.balance - floor
	switch {
	case !v.known:
		units = math.MaxInt64
	case units <= 0 && mayAsk && !yields:
		units = 1
	}
	if p < Protective || now.Sub(v.claimedAt) < urgentClaimWait {
		units -= v.claimed
	}
	return max(units, 0), max(freeAt.Sub(now), 0)
}

// Check returns an error that matches [model.ErrVolumeQuota] if a priority may not now send so many
// transactions that spend quota. The free transaction is never a batch.
func (v *Volume) Check(p Priority, units int64, batch bool) error {
	if units == 0 {
		return nil
	}
	if allowed, free := v.Allowance(p); units > allowed && (batch || free > 0) {
		return fmt.Errorf("%w: a single transaction is free in %v", model.ErrVolumeQuota, free.Round(time.Millisecond))
	}
	return nil
}

// VolumeClaim is what one send is expected to spend. The zero value is nothing.
type VolumeClaim struct {
	volume      *Volume
	units       int64
	batch, free bool
}

// ClaimVolume notes a send that is leaving with a number of transactions that spend volume quota.
// It refuses nothing: see [Volume.Check]. The claim must be settled once.
func (a *Account) ClaimVolume(units int64, batch bool) VolumeClaim {
	if units == 0 || !a.Tier().HighVolume() {
		return VolumeClaim{}
	}
	v := &a.volume
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if !batch && !now.Before(v.freeAt) {
		v.freeAt = now.Add(consts.FreeTxInterval)
		return VolumeClaim{volume: v, free: true}
	}
	v.claimed, v.claimedAt = v.claimed+units, now
	return VolumeClaim{volume: v, units: units, batch: batch}
}

// Settle takes in the send's result.
func (c VolumeClaim) Settle(receipt model.Receipt, err error) {
	v := c.volume
	if v == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.claimed -= c.units
	switch {
	case c.free && errors.Is(err, model.ErrNotSent):
		v.freeAt = time.Time{}
	case errors.Is(err, model.ErrVolumeQuota) && !c.batch: // for a batch, the refusal says only that the balance is below the batch's size
		v.state(0)
	case err != nil:
	case receipt.VolumeQuota != nil:
		// If a send that was not free is accepted at a balance of zero, and the reply says zero again, that
		// figure cannot be right.
		contradicted := !c.free && v.balance == 0 && !v.statedAt.IsZero() && *receipt.VolumeQuota <= 0
		v.state(*receipt.VolumeQuota)
		v.known = !contradicted
	case c.free:
	case strings.Contains(receipt.Message, "didn't use volume quota"):
		v.freeAt = time.Now().Add(consts.FreeTxInterval)
	default: // the reply does not state the balance, so count it down for as long as the result can be trusted
		if v.known && v.balance == 0 && !c.batch { // it may well have been the free one
			v.freeAt = time.Now().Add(consts.FreeTxInterval)
		}
		v.balance -= c.units
		v.known = v.known && (v.balance > orderFloor || v.balance >= 0 && !v.earned)
	}
}

func (v *Volume) state(units int64) {
	v.balance, v.known, v.earned, v.statedAt = max(units, 0), true, false, time.Now()
}
