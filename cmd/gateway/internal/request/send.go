// Package request reads what clients send, as far as pacing needs: whose it is, and of what kind.
// It verifies nothing, and what it has read is forwarded as the client wrote it.
package request

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

// ErrBadTx is matched by the error of a send that cannot be charged to one API key.
var ErrBadTx = errors.New("invalid tx info")

// skipNonce is the number of the attribute that lets a nonce jump ahead.
const skipNonce = "4"

// Key is one API key of one account, which has one sequence of nonces.
type Key struct {
	Account model.AccountIndex
	Index   uint8
}

func (k Key) String() string {
	return "account " + strconv.FormatInt(int64(k.Account), 10) + " key " + strconv.Itoa(int(k.Index))
}

// Send is the outline of one transaction or of a batch.
type Send struct {
	Key        Key
	Nonce      int64 // of the first transaction
	SkipsNonce bool  // the first transaction does not need the nonce before its own
	Types      []consts.TxType
	Urgency    wire.Urgency // of the least urgent transaction
}

// Cancels reports whether the send does nothing but cancel.
func (s *Send) Cancels() bool { return s.Urgency >= wire.Cancel }

// ParseForm reads the fields of a REST send.
func ParseForm(endpoint consts.Endpoint, form url.Values) (Send, error) {
	if endpoint == consts.SendTxBatch {
		return parseBatch([]byte(form.Get("tx_types")), []byte(form.Get("tx_infos")))
	}
	return parseSingle([]byte(form.Get("tx_type")), []byte(form.Get("tx_info")))
}

func parseSingle(txType, info []byte) (s Send, err error) {
	if err := s.add(txType, info); err != nil {
		return Send{}, fmt.Errorf("%w: %w", ErrBadTx, err)
	}
	return s, nil
}

func parseBatch(typeList, infoList []byte) (s Send, err error) {
	types, typesErr := list(typeList)
	infos, infosErr := list(infoList)
	err = errors.Join(typesErr, infosErr)
	if err == nil && (len(types) == 0 || len(types) != len(infos)) {
		err = fmt.Errorf("a batch has %d types and %d transactions", len(types), len(infos))
	}
	for i := 0; err == nil && i < len(types); i++ {
		err = s.add(types[i], infos[i])
	}
	if err != nil {
		return Send{}, fmt.Errorf("%w: %w", ErrBadTx, err)
	}
	return s, nil
}

func list(data []byte) (items [][]byte, err error) {
	err = jx.DecodeBytes(data).Arr(func(d *jx.Decoder) error {
		if len(items) == consts.MaxBatch {
			return fmt.Errorf("a batch holds at most %d", consts.MaxBatch)
		}
		item, err := unquoted(d)
		items = append(items, item)
		return err
	})
	return items, err
}

// unquoted reads the contents of a string, or any other value as it is written. The venue nests
// JSON both ways.
func unquoted(d *jx.Decoder) ([]byte, error) {
	if d.Next() == jx.String {
		return d.StrBytes()
	}
	return d.Raw()
}

func (s *Send) add(typeText, info []byte) error {
	number, err := strconv.ParseUint(string(typeText), 10, 8)
	if err != nil {
		return errors.New("tx_type is not a number from 0 to 255")
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(info)
	tx := txInfo{Tx: wire.Tx{Type: consts.TxType(number)}, key: Key{Account: -1}}
	if err := d.ObjBytes(tx.field); err != nil {
		return err
	} else if tx.key.Account < 0 {
		return errors.New("it names no account")
	}
	if len(s.Types) == 0 {
		s.Key, s.Nonce, s.SkipsNonce, s.Urgency = tx.key, tx.nonce, tx.skipsNonce, wire.CancelAll
	} else if tx.key != s.Key {
		return errors.New("a batch must have one account and one key")
	}
	s.Types, s.Urgency = append(s.Types, tx.Type), min(s.Urgency, tx.Urgency())
	return nil
}

// txInfo is what matters in a tx_info.
type txInfo struct {
	wire.Tx
	key        Key
	nonce      int64
	skipsNonce bool
}

func (tx *txInfo) field(d *jx.Decoder, name []byte) (err error) {
	switch string(name) {
	case "AccountIndex", "FromAccountIndex": // the second in transfers and withdrawals
		var account int64
		account, err = d.Int64()
		tx.key.Account = model.AccountIndex(account)
	case "ApiKeyIndex":
		tx.key.Index, err = d.UInt8()
	case "Nonce":
		tx.nonce, err = d.Int64()
	case "Type":
		tx.OrderType, err = d.UInt8()
	case "TimeInForce":
		tx.TimeInForce, err = d.UInt8()
	case "ReduceOnly":
		tx.ReduceOnly, err = flag(d)
	case "Orders":
		err = tx.group(d)
	case "L2TxAttributes":
		tx.skipsNonce, err = skips(d)
	default:
		err = d.Skip()
	}
	return err
}

// group gives a group of orders the terms of its least urgent one.
func (tx *txInfo) group(d *jx.Decoder) error {
	if tx.Type != consts.TxGroupedOrders {
		return d.Skip()
	}
	first := true
	return d.Arr(func(d *jx.Decoder) error {
		order := txInfo{Tx: wire.Tx{Type: consts.TxCreateOrder}}
		err := d.ObjBytes(order.field)
		order.Type = tx.Type
		if first || order.Urgency() < tx.Urgency() {
			tx.Tx, first = order.Tx, false
		}
		return err
	})
}

func flag(d *jx.Decoder) (bool, error) {
	n, err := d.Int()
	return n != 0, err
}

func skips(d *jx.Decoder) (set bool, err error) {
	if d.Next() != jx.Object {
		return false, d.Skip()
	}
	err = d.ObjBytes(func(d *jx.Decoder, attribute []byte) (err error) {
		if string(attribute) != skipNonce {
			return d.Skip()
		}
		set, err = flag(d)
		return err
	})
	return set, err
}
