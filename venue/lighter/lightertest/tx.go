package lightertest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/tx/sign"
)

// The transaction types that the venue applies. Any other spends its limits and is refused.
const (
	TxCreate    = 14
	TxCancel    = 15
	TxCancelAll = 16
	TxModify    = 17
	TxLeverage  = 20
	TxGroup     = 28
	TxMargin    = 29
)

// Tx is the outline of a transaction.
type Tx struct {
	Type    int
	Account int64
	Key     int
	Nonce   int64
	Hash    string
	Market  int
	// Order is the client order index of a create, or of a group's first order, and the index that
	// a cancel or a modify names.
	Order int64
	// Price and Size are those of a create, a group's first order or a modify.
	Price, Size int64
	// Timing is that of a cancel-all, and OneMarket whether it is for Market alone.
	Timing    CancelTiming
	OneMarket bool
}

// CancelTiming is what a cancel-all does.
type CancelTiming int64

// The timings, numbered as in a transaction.
const (
	CancelNow       CancelTiming = iota
	CancelScheduled              // arms the dead man's switch
	CancelAbort                  // disarms it
)

func (t Tx) spendsQuota() bool {
	return t.Type == TxCreate || t.Type == TxCancelAll || t.Type == TxModify || t.Type == TxGroup
}

// The attributes of a transaction.
const (
	attrIntegrator = 1
	attrTakerFee   = 2
	attrMakerFee   = 3
	attrSkipNonce  = 4
	attrMarket     = 5
	attrSelfTrade  = 6
	attrScope      = 7
	attrVersion    = 8
)

// bodyFields names each type's own integers, in the order that they are hashed.
var bodyFields = map[int][]string{
	TxCreate: {
		"MarketIndex", "ClientOrderIndex", "BaseAmount", "Price", "IsAsk", "Type", "TimeInForce", "ReduceOnly",
		"TriggerPrice", "OrderExpiry",
	},
	TxCancel:    {"MarketIndex", "Index"},
	TxCancelAll: {"TimeInForce", "Time"},
	TxModify:    {"MarketIndex", "Index", "BaseAmount", "Price", "TriggerPrice"},
	TxLeverage:  {"MarketIndex", "InitialMarginFraction", "MarginMode"},
	TxGroup:     {"GroupingType"},
	TxMargin:    {"MarketIndex", "USDCAmount", "Direction"},
}

// fields are the integers of a tx_info, or of one of its orders, by their exact names.
type fields map[string]int64

// pick returns the named fields, and whether all are there and none is negative.
func (f fields) pick(names ...string) ([]uint64, bool) {
	values := make([]uint64, len(names))
	for i, name := range names {
		n, present := f[name]
		if !present || n < 0 {
			return nil, false
		}
		values[i] = uint64(n)
	}
	return values, true
}

// A signedTx is a parsed tx_info.
type signedTx struct {
	Tx
	info       string
	body       fields
	orders     []fields // of a create or a group
	attributes map[int]int64
	sig        []byte
	hash       sign.Hash
	forged     bool
}

func (tx *signedTx) terms() terms {
	a := tx.attributes
	return terms{a[attrSelfTrade], a[attrScope] == 1, a[attrIntegrator], a[attrTakerFee], a[attrMakerFee]}
}

// A send is a parsed request of one transaction or a batch.
type send struct {
	txs   []*signedTx
	batch bool
	bad   *refusal // if it could not be parsed
}

func (s *send) public() []Tx { return convert(s.txs, func(tx *signedTx) Tx { return tx.Tx }) }

// parseSingle and parseBatch verify signatures too, so they run without the lock.
func (v *Venue) parseSingle(txType string, info []byte) *send {
	n, err := strconv.Atoi(txType)
	if err != nil {
		return &send{bad: badParam("tx_type")}
	}
	tx := v.parseTx(n, info)
	if tx == nil {
		return &send{bad: errTxInfo}
	}
	return &send{txs: []*signedTx{tx}}
}

func (v *Venue) parseBatch(typeList, infoList string) *send {
	var (
		types []int
		infos []string
	)
	switch {
	case json.Unmarshal([]byte(typeList), &types) != nil || json.Unmarshal([]byte(infoList), &infos) != nil || len(types) == 0:
		return &send{bad: errTxInfo}
	case len(types) != len(infos):
		return &send{bad: invalid(21513, "tx types and tx infos differ in length")}
	}
	s := &send{batch: true}
	for i, info := range infos {
		tx := v.parseTx(types[i], []byte(info))
		if tx == nil {
			return &send{bad: errTxInfo}
		}
		s.txs = append(s.txs, tx)
	}
	return s
}

// parseTx returns nil if the text is malformed.
func (v *Venue) parseTx(txType int, info []byte) *signedTx {
	tx := &signedTx{info: string(info), body: fields{}, attributes: map[int]int64{}}
	if !jx.Valid(info) || jx.DecodeBytes(info).Obj(tx.decodeField) != nil {
		return nil
	}
	lead := tx.body
	if txType == TxCreate {
		tx.orders = []fields{tx.body}
	} else if len(tx.orders) > 0 {
		lead = tx.orders[0]
	}
	tx.Tx = Tx{
		Type: txType, Account: tx.body["AccountIndex"], Key: int(tx.body["ApiKeyIndex"]), Nonce: tx.body["Nonce"],
		Market: int(lead["MarketIndex"]), Order: lead["ClientOrderIndex"] + lead["Index"], Price: lead["Price"], Size: lead["BaseAmount"],
	}
	if txType == TxCancelAll {
		tx.Timing = CancelTiming(tx.body["TimeInForce"])
		if id, listed := tx.attributes[attrMarket]; listed && id != allMarkets {
			tx.Market, tx.OneMarket = int(id), true
		}
	}
	if bodyFields[txType] == nil {
		return tx
	}
	if txType != TxCreate && txType != TxGroup && len(tx.orders) > 0 || !tx.computeHash(v.cfg.ChainID) {
		return nil
	}
	tx.Hash = tx.hash.String()
	if a := v.accounts[tx.Account]; a != nil && a.keys[tx.Key] != nil && !v.cfg.TrustSignatures {
		tx.forged = !a.keys[tx.Key].signed(tx.hash, tx.sig)
	}
	return tx
}

func (tx *signedTx) decodeField(d *jx.Decoder, name string) error {
	switch {
	case name == "Sig":
		text, err := d.Str()
		if err == nil {
			tx.sig, err = base64.StdEncoding.DecodeString(text)
		}
		return err
	case name == "Orders":
		return d.Arr(func(d *jx.Decoder) error {
			o := fields{}
			tx.orders = append(tx.orders, o)
			return d.Obj(o.decode)
		})
	case name == "L2TxAttributes" && d.Next() != jx.Null:
		return d.Obj(func(d *jx.Decoder, name string) error {
			number, badNumber := strconv.Atoi(name)
			value, badValue := d.Int64()
			tx.attributes[number] = value
			return errors.Join(badNumber, badValue)
		})
	}
	return tx.body.decode(d, name)
}

func (f fields) decode(d *jx.Decoder, name string) (err error) {
	if d.Next() != jx.Number {
		return d.Skip() // and if the type needs this field, it is missed
	}
	f[name], err = d.Int64()
	return err
}

// computeHash sets the hash that is signed, and reports whether the transaction has all its parts.
func (tx *signedTx) computeHash(chainID uint32) bool {
	head, hasHead := tx.body.pick("Nonce", "ExpiredAt", "AccountIndex", "ApiKeyIndex")
	body, hasBody := tx.body.pick(bodyFields[tx.Type]...)
	if !hasHead || !hasBody || len(tx.attributes) > 4 {
		return false
	}
	switch tx.Type {
	case TxMargin:
		body = []uint64{body[0], body[1] & (1<<32 - 1), body[1] >> 32, body[2]}
	case TxGroup:
		var chain []uint64
		for _, o := range tx.orders {
			values, complete := o.pick(bodyFields[TxCreate]...)
			if !complete {
				return false
			}
			chain = append(chain, sum4(values)...)
			if len(chain) > 4 {
				chain = sum4(chain)
			}
		}
		body = append(body, chain...)
	}
	tx.hash = sign.Sum(slices.Concat([]uint64{uint64(chainID), uint64(tx.Type)}, head, body)...)

	var active []uint64
	for _, number := range slices.Sorted(maps.Keys(tx.attributes)) {
		value := tx.attributes[number]
		if number < 1 || number > attrVersion || value < 0 {
			return false
		}
		if value != either[int64](number == attrMarket, allMarkets, 0) {
			active = append(active, uint64(number), uint64(value))
		}
	}
	if len(active) > 0 {
		attributes := sign.Sum(append(active, make([]uint64, 8-len(active))...)...)
		tx.hash = sign.Sum(words(slices.Concat(tx.hash[:], attributes[:]))...)
	}
	return true
}

// sum4 is the hash of four elements.
func sum4(elements []uint64) []uint64 {
	h := sign.Sum(elements...)
	return words(h[:32])
}
