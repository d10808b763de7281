package lighter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
)

func fromEnv(t *testing.T, account, index, secret string) (lighter.Credentials, error) {
	t.Setenv("LIGHTER_ACCOUNT_INDEX", account)
	t.Setenv("LIGHTER_API_KEY_INDEX", index)
	t.Setenv("LIGHTER_API_SECRET", secret)
	return lighter.CredentialsFromEnv()
}

func TestCredentialsAreReadAsPeopleTypeThem(t *testing.T) {
	key, other := sign.GenerateKey(), sign.GenerateKey()
	hex := strings.TrimPrefix(key.Secret(), "0x")
	for _, typed := range [][3]string{
		{"100", "4", hex},
		{"\ufeff100\r", " 4\r\n", "0x" + hex + "\r"},
		{`"100"`, "'04'", `"0X` + strings.ToUpper(hex) + `" `},
		{"100", "4, 5", hex + ", " + other.Secret()},
	} {
		c, err := fromEnv(t, typed[0], typed[1], typed[2])
		require.NoError(t, err)
		require.EqualValues(t, 100, c.Account)
		require.Len(t, c.Keys, 1+strings.Count(typed[1], ","))
		require.EqualValues(t, 4, c.Keys[0].Index)
		require.Equal(t, key.PublicKey(), c.Keys[0].Signer.PublicKey())
	}
}

func TestABadVariableIsNamedAndNotQuoted(t *testing.T) {
	secret := sign.GenerateKey().Secret()
	_, err := fromEnv(t, "", " ", "")
	require.ErrorIs(t, err, lighter.ErrNoCredentials)
	for _, c := range [][4]string{
		{"", "4", secret, "LIGHTER_ACCOUNT_INDEX is not set"},
		{"100", "", secret, "LIGHTER_API_KEY_INDEX is not set"},
		{"100", "4", "", "LIGHTER_API_SECRET is not set"},
		{secret, "4", secret, "LIGHTER_ACCOUNT_INDEX"},
		{"1,000", "4", secret, "LIGHTER_ACCOUNT_INDEX"},
		{"100", secret, "4", "LIGHTER_API_KEY_INDEX"},
		{"100", "255", secret, "LIGHTER_API_KEY_INDEX"},
		{"100", "4,5", secret, "LIGHTER_API_SECRET has 1 values"},
		{"100", "4", secret[:64], "LIGHTER_API_SECRET, for key 4"},
	} {
		_, err := fromEnv(t, c[0], c[1], c[2])
		require.ErrorContains(t, err, c[3])
		require.NotContains(t, err.Error(), secret[4:20])
	}
}
