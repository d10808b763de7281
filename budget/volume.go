package budget

import (
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// volumeRetry is how long a refusal is believed. Fills that this process never sees earn quota too.
const volumeRetry = time.Minute

// Volume is the volume quota of an L1 address on Plus or Premium: a balance that orders, modifies
// and cancel-alls spend, and that only fills earn. Besides the balance, one single transaction is
// free every [consts.FreeTxInterval]. No wait brings more, so nothing here waits.
//
// The balance is whatever the venue last said, and counts as ample until it says. A Volume is safe
// for concurrent use.
type Volume struct {
	mu      sync.Mutex
	known   bool
	balance int64
	claimed int64     // by sends that are unanswered
	freeAt  time.Time // when the next transaction is free
	retryAt time.Time // when an empty balance is worth testing
}

// Volume returns the address's volume quota.
func (a *Account) Volume() *Volume { return &a.volume }

// Balance returns what the venue last reported, if that still holds.
func (v *Volume) Balance() (units int64, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.balance, v.known
}

// Set records a balance that the venue has reported.
func (v *Volume) Set(units int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.balance, v.known = max(units, 0), true
}

// Earned says that an order has filled, so that an empty balance is worth testing.
func (v *Volume) Earned() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.retryAt = time.Time{}
}

// Allowance returns how many units may be spent now, and the wait for a free transaction.
func (v *Volume) Allowance() (units int64, free time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	switch units = v.balance; {
	case !v.known:
		units = math.MaxInt64
	case units == 0 && !now.Before(v.retryAt):
		units = 1 // the venue tells of a new balance only by taking from it
	}
	return max(units-v.claimed, 0), max(v.freeAt.Sub(now), 0)
}

// VolumeClaim is what one send is expected to spend. The zero value is nothing.
type VolumeClaim struct {
	volume      *Volume
	units       int64
	batch, free bool
}

// ClaimVolume notes a send that is leaving with a number of transactions that spend volume quota.
// It refuses nothing. The claim must be settled once.
func (a *Account) ClaimVolume(units int64, batch bool) VolumeClaim {
	if units == 0 || !a.Tier().HighVolume() {
		return VolumeClaim{}
	}
	v := &a.volume
	v.mu.Lock()
	defer v.mu.Unlock()
	if now := time.Now(); !batch && !now.Before(v.freeAt) {
		v.freeAt = now.Add(consts.FreeTxInterval)
		return VolumeClaim{volume: v, free: true}
	}
	v.claimed += units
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
	case errors.Is(err, model.ErrVolumeQuota) && !c.batch: // of a batch it says only that there is less than that
		v.balance, v.known, v.retryAt = 0, true, time.Now().Add(volumeRetry)
	case err != nil:
	case receipt.VolumeQuota != nil:
		// A send that was paid for from an empty balance, and leaves it empty, belies the figure.
		v.known = c.free || !v.known || v.balance > 0 || *receipt.VolumeQuota > 0
		v.balance = max(*receipt.VolumeQuota, 0)
	case c.free:
	case strings.Contains(receipt.Message, "didn't use volume quota"):
		v.freeAt = time.Now().Add(consts.FreeTxInterval)
	default:
		v.known = false
	}
}
