package wire

import (
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// Token is an auth token and what it claims. The zero value is no token.
type Token struct {
	Text string
	Key  Key // of a read-only token, the account and [consts.AllAPIKeys]
}

// ParseToken returns the zero Token for one that is malformed or has expired, since the venue
// counts such a request against the IP.
func ParseToken(text string) Token {
	if text == "" {
		return Token{}
	}
	var expiry, account, key string
	switch parts := strings.SplitN(text, ":", 6); {
	case len(parts) == 5 && parts[0] == "ro":
		account, expiry, key = parts[1], parts[3], strconv.Itoa(consts.AllAPIKeys)
	case len(parts) == 4:
		expiry, account, key = parts[0], parts[1], parts[2]
	}
	seconds, expiryErr := strconv.ParseInt(expiry, 10, 64)
	index, accountErr := strconv.ParseUint(account, 10, 63)
	keyIndex, keyErr := strconv.ParseUint(key, 10, 8)
	if expiryErr != nil || accountErr != nil || keyErr != nil || seconds <= time.Now().Unix() {
		return Token{}
	}
	return Token{text, Key{model.AccountIndex(index), uint8(keyIndex)}}
}

// Signs reports whether the token was made with an API key, whose holder can trade as well.
func (t Token) Signs() bool { return t.Text != "" && t.Key.Index != consts.AllAPIKeys }
