package field

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

func TestOperationsMatchTheOfficialSigner(t *testing.T) {
	for _, v := range vectors.Load[[]struct {
		A, B, Add, Sub, Mul vectors.Word
		Inverse             vectors.Word `json:"inv_a"`
		IsSquare            bool         `json:"a_is_square"`
	}](t, "field", "ops") {
		a, b := uint64(v.A), uint64(v.B)
		require.Equal(t, uint64(v.Add), Add(a, b))
		require.Equal(t, uint64(v.Sub), Sub(a, b))
		require.Equal(t, uint64(v.Mul), Mul(a, b))
		require.Equal(t, uint64(v.Inverse), Inverse(a))
		root, ok := Sqrt(a)
		require.Equal(t, v.IsSquare, ok)
		require.Equal(t, ok, Mul(root, root) == a)
	}
	for _, v := range vectors.Load[[]struct{ In, Out vectors.Word }](t, "field", "reduce") {
		require.Equal(t, uint64(v.Out), Reduce(0, uint64(v.In)))
	}
}

func TestOperationsAgreeWithBigIntegers(t *testing.T) {
	num := func(v uint64) *big.Int { return new(big.Int).SetUint64(v) }
	product := func(a, b uint64) *big.Int { return new(big.Int).Mul(num(a), num(b)) }
	random := vectors.NewRandom()
	for range 30_000 {
		x, y := random.Word(), random.Word()
		a, b := x%P, y%P
		check := func(name string, got Element, want *big.Int) {
			if want.Mod(want, num(P)); got != want.Uint64() {
				t.Fatalf("%s of %#x and %#x is %#x, want %#x", name, x, y, got, want)
			}
		}
		check("Add", Add(a, b), new(big.Int).Add(num(a), num(b)))
		check("Sub", Sub(a, b), new(big.Int).Sub(num(a), num(b)))
		check("Mul", Mul(x, y), product(x, y))
		check("Scale", Scale(x, y&math.MaxUint32), product(x, y&math.MaxUint32))
		check("Reduce", Reduce(x, y), vectors.Integer(y, x))
		check("Montgomery", Reduce(Montgomery(x, y), 0), vectors.Integer(y, x))
		require.Less(t, Montgomery(a, y), uint64(P))
		check("Join", Join(x>>4, y>>4), new(big.Int).Add(product(x>>4, 1<<32), num(y>>4)))
		if a != 0 {
			check("Inverse", Mul(a, Inverse(a)), num(1))
		}

		wide, want := Product(x, y), product(x, y)
		for range 4 {
			c, d := random.Word(), random.Word()
			wide = wide.Plus(c, d)
			want.Add(want, product(c, d))
		}
		check("Double", wide.Double().Reduce(), new(big.Int).Lsh(want, 1))
		check("Wide", wide.Reduce(), want)
	}
}
