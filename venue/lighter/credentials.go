package lighter

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
)

// The variables that [CredentialsFromEnv] reads.
const (
	accountVariable = "LIGHTER_ACCOUNT_INDEX"
	indexVariable   = "LIGHTER_API_KEY_INDEX"
	secretVariable  = "LIGHTER_API_SECRET"
)

// ErrNoCredentials means that none of the variables of [CredentialsFromEnv] is set.
var ErrNoCredentials = errors.New("lighter: no credentials: set " + accountVariable + ", " + indexVariable + " and " + secretVariable)

// Credentials are an account and its API keys. Several keys send in parallel, and add no budget.
// Printing them shows no secret.
type Credentials struct {
	Account model.AccountIndex
	Keys    []tx.Key
}

// NewCredentials returns the credentials of one key, whose secret is read as by [sign.ParseKey].
func NewCredentials(account int64, keyIndex uint8, secret string) (Credentials, error) {
	key, err := sign.ParseKey(secret)
	if err != nil {
		return Credentials{}, fmt.Errorf("lighter: API key %d: %w", keyIndex, err)
	}
	return Credentials{model.AccountIndex(account), []tx.Key{{Index: keyIndex, Signer: key}}}, nil
}

// CredentialsFromEnv reads LIGHTER_ACCOUNT_INDEX, LIGHTER_API_KEY_INDEX and LIGHTER_API_SECRET. For
// several keys, the last two are lists with commas. Spaces, quotes and byte-order marks are ignored.
// An error names the variable and never quotes it, as a secret may be in the wrong one.
func CredentialsFromEnv() (Credentials, error) {
	accounts, indexes, secrets := listIn(accountVariable), listIn(indexVariable), listIn(secretVariable)
	fail := func(variable, problem string) (Credentials, error) {
		return Credentials{}, fmt.Errorf("lighter: %s %s", variable, problem)
	}
	switch {
	case len(accounts)+len(indexes)+len(secrets) == 0:
		return Credentials{}, ErrNoCredentials
	case len(accounts) == 0:
		return fail(accountVariable, "is not set")
	case len(indexes) == 0:
		return fail(indexVariable, "is not set")
	case len(secrets) == 0:
		return fail(secretVariable, "is not set")
	case len(secrets) != len(indexes):
		return fail(secretVariable, fmt.Sprintf("has %d values, and %s has %d", len(secrets), indexVariable, len(indexes)))
	}
	account, err := strconv.ParseUint(accounts[0], 10, 48)
	if err != nil || len(accounts) > 1 {
		return fail(accountVariable, "must be one account index: a whole number, not an address")
	}
	c := Credentials{Account: model.AccountIndex(account)}
	for i := range indexes {
		index, err := strconv.ParseUint(indexes[i], 10, 8)
		if err != nil || index == 255 {
			return fail(indexVariable, "must be a whole number from 0 to 254")
		}
		key, err := sign.ParseKey(secrets[i])
		if err != nil {
			return Credentials{}, fmt.Errorf("lighter: %s, for key %d: %w", secretVariable, index, err)
		}
		c.Keys = append(c.Keys, tx.Key{Index: uint8(index), Signer: key})
	}
	return c, nil
}

func listIn(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(",\"'\ufeff", r)
	})
}
