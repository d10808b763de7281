package tx

import (
	"errors"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// post signs a flight and starts its HTTP request. The lock is not held.
func (t *Trader) post(f *flight) error {
	txs := make([]rest.Signed, len(f.actions))
	for i, a := range f.actions {
		info, err := t.appendSigned(nil, f, i)
		if err != nil {
			return err
		}
		txs[i] = rest.Signed{Type: a.kind, Info: info}
	}
	t.running.Go(func() {
		var (
			receipt model.Receipt
			err     error
		)
		if f.batch {
			receipt, err = t.cfg.REST.SendTxBatch(t.alive, &f.permit, txs)
		} else {
			receipt, err = t.cfg.REST.SendTx(t.alive, &f.permit, txs[0])
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		f.unreachable = errors.Is(err, model.ErrNotSent)
		t.land(f, receipt, err)
	})
	return nil
}
