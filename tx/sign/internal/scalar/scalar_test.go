package scalar

import (
	"encoding/binary"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

func TestOperationsMatchTheOfficialSigner(t *testing.T) {
	for _, v := range vectors.Load[[]struct{ A, B, Add, Sub, Mul vectors.Hex }](t, "scalar", "ops") {
		a, b := Reduce(v.A), Reduce(v.B)
		require.Equal(t, v.Add, vectors.Hex(add(a, b).Bytes()))
		require.Equal(t, v.Sub, vectors.Hex(Sub(a, b).Bytes()))
		require.Equal(t, v.Mul, vectors.Hex(Mul(a, b).Bytes()))
	}
	for _, list := range []string{"reduce", "from_extension"} {
		for _, v := range vectors.Load[[]struct{ In, Out vectors.Hex }](t, "scalar", list) {
			require.Equal(t, v.Out, vectors.Hex(Reduce(v.In).Bytes()))
		}
	}
}

func TestOperationsAgreeWithBigIntegers(t *testing.T) {
	n, _ := new(big.Int).SetString(vectors.Load[struct{ N string }](t, "constants", "group").N, 10)
	require.Equal(t, Bits, n.BitLen())
	check := func(got Scalar, want *big.Int) {
		require.Equal(t, want.Mod(want, n).String(), vectors.Integer(got[:]...).String())
	}
	random := vectors.NewRandom()
	for range 5000 {
		var words [8]uint64
		var wide [64]byte
		for i := range words {
			words[i] = random.Word()
			binary.LittleEndian.PutUint64(wide[8*i:], words[i])
		}
		a, b := Reduce([40]byte(wide[:40])), Reduce([40]byte(wide[24:]))
		x, y := vectors.Integer(words[:5]...), vectors.Integer(words[3:]...)
		check(Mul(a, b), new(big.Int).Mul(x, y))
		check(Sub(a, b), new(big.Int).Sub(x, y))
		check(ReduceWide(wide), vectors.Integer(words[:]...))
		check(a, x)
	}
}
