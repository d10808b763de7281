package sign

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

// chosenK signs with a vector's one-time scalar.
type chosenK struct {
	*Key
	k vectors.Hex
}

func (c chosenK) Sign(h Hash) (Signature, error) {
	message, _ := quintic.FromBytes(h)
	return schnorr(c.secret(), scalar.Reduce(c.k), message), nil
}

func vectorKey(t *testing.T, file string) *Key {
	key, err := ParseKey(vectors.Load[string](t, file, "private_key"))
	require.NoError(t, err)
	require.Equal(t, vectors.Load[string](t, file, "public_key"), key.PublicKey().String())
	return key
}

type txVector struct {
	Note    string
	TxType  consts.TxType `json:"tx_type"`
	ChainID uint32        `json:"chain_id"`
	Input   json.RawMessage
	K, Hash vectors.Hex
	TxInfo  string `json:"tx_info"`
}

func decodeBody[B Body](input []byte) (Body, error) {
	var body B
	err := json.Unmarshal(input, &body)
	return body, err
}

var (
	bodyDecoders = map[consts.TxType]func([]byte) (Body, error){
		14: decodeBody[CreateOrder], 15: decodeBody[CancelOrder], 16: decodeBody[CancelAll],
		17: decodeBody[ModifyOrder], 20: decodeBody[UpdateLeverage], 28: decodeBody[GroupedOrders],
		29: decodeBody[UpdateMargin],
	}
	flagsAsBools = strings.NewReplacer(
		`"IsAsk":0`, `"IsAsk":false`, `"IsAsk":1`, `"IsAsk":true`,
		`"ReduceOnly":0`, `"ReduceOnly":false`, `"ReduceOnly":1`, `"ReduceOnly":true`)
	spotMarket = regexp.MustCompile(`"MarketIndex":(2048|4094)\b`)
)

func (v txVector) tx(t *testing.T) (tx Tx, spot bool) {
	var in struct {
		AccountIndex, Nonce, ExpiredAt int64
		APIKeyIndex                    uint8
		L2TxAttributes                 map[int]int64
	}
	require.NoError(t, json.Unmarshal(v.Input, &in))
	body, err := bodyDecoders[v.TxType]([]byte(flagsAsBools.Replace(string(v.Input))))
	require.NoError(t, err)
	at := in.L2TxAttributes
	tx = Tx{v.ChainID, in.AccountIndex, in.APIKeyIndex, in.Nonce, in.ExpiredAt, body, Attributes{
		Integrator: at[1], TakerFee: at[2], MakerFee: at[3], SkipNonce: at[4] == 1,
		SelfTrade: SelfTrade(at[6]), SelfTradeByMaster: at[7] == 1, OrderVersion: at[8],
	}}
	if index, ok := at[5]; ok && index != noMarket {
		tx.Attributes.OneMarket, tx.Attributes.MarketIndex = true, index
	}
	return tx, spotMarket.Match(v.Input)
}

// Attributes at their nil value do not change the hash, and are left out of tx_info.
var withoutNilAttributes = strings.NewReplacer(`{"1":0,"2":0,"3":0}`, "null", `{"5":255}`, "null", `"2":0,`, "")

func TestTransactionsMatchTheOfficialSigner(t *testing.T) {
	for _, file := range []string{"transactions", "later"} {
		key := vectorKey(t, file)
		for _, v := range vectors.Load[[]txVector](t, file, "cases") {
			t.Run(v.Note, func(t *testing.T) {
				tx, spot := v.tx(t)
				signer := chosenK{key, v.K}
				require.Equal(t, v.TxType, tx.Type())
				require.Equal(t, Hash(v.Hash), tx.Hash())

				info, hash, err := tx.AppendSigned([]byte("kept"), signer)
				if strings.HasPrefix(v.Note, "negative") {
					require.ErrorAs(t, err, new(*FieldError))
					require.Equal(t, "kept", string(info))
					sig, _ := signer.Sign(tx.Hash())
					require.Equal(t, v.TxInfo, string(tx.AppendInfo(nil, sig)))
					return
				}
				require.NoError(t, err)
				require.NoError(t, tx.Validate(spot))
				require.Equal(t, Hash(v.Hash), hash)
				require.Equal(t, "kept"+withoutNilAttributes.Replace(v.TxInfo), string(info))
			})
		}
	}
}

func TestTokensMatchTheOfficialSigner(t *testing.T) {
	key := vectorKey(t, "auth")
	for _, v := range vectors.Load[[]struct {
		Deadline int64
		Account  int64 `json:"account_index"`
		KeyIndex uint8 `json:"api_key_index"`
		K        vectors.Hex
		Token    string
	}](t, "auth", "tokens") {
		token, err := Token(chosenK{key, v.K}, v.Account, v.KeyIndex, time.Unix(v.Deadline, 999e6))
		require.NoError(t, err)
		require.Equal(t, v.Token, token)
	}
}
