package curve

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

func decode(t *testing.T, h vectors.Hex) Affine {
	w, _ := quintic.FromBytes(h)
	p, ok := Decode(w)
	require.True(t, ok)
	return p
}

func encode(p Point) vectors.Hex { return p.Encode().Bytes() }

func sum(a, b Affine) Point {
	p := a.point()
	p.add(&b)
	return p
}

func TestDecodingMatchesTheOfficialSigner(t *testing.T) {
	for _, v := range vectors.Load[[]struct {
		W, X, U vectors.Hex
		OK      bool
	}](t, "group", "decode") {
		w, _ := quintic.FromBytes(v.W)
		p, ok := Decode(w)
		require.Equal(t, v.OK, ok)
		if ok {
			require.Equal(t, v.X, vectors.Hex(p.x.Bytes()))
			require.Equal(t, v.U, vectors.Hex(p.u.Bytes()))
			require.Equal(t, v.W, encode(p.point()))
		}
	}
	require.Equal(t, generator, decode(t, vectors.Hex{4}))
}

func TestAdditionMatchesTheOfficialSigner(t *testing.T) {
	for _, v := range vectors.Load[[]struct {
		P, Q, Sum vectors.Hex
		Double    vectors.Hex `json:"double_p"`
	}](t, "group", "add") {
		p, q := decode(t, v.P), decode(t, v.Q)
		require.Equal(t, v.Sum, encode(sum(p, q)))
		require.Equal(t, v.Double, encode(sum(p, p)))
	}
}

func TestMultiplicationMatchesTheOfficialSigner(t *testing.T) {
	type vector struct{ P, K, Out vectors.Hex }
	for _, v := range vectors.Load[[]vector](t, "group", "mul_generator") {
		require.Equal(t, v.Out, encode(Generator().Mul(scalar.Reduce(v.K))))
	}
	for _, v := range vectors.Load[[]vector](t, "group", "mul") {
		require.Equal(t, v.Out, encode(NewTable(decode(t, v.P)).Mul(scalar.Reduce(v.K))))
	}
}

func randomScalar(random vectors.Random) scalar.Scalar {
	return scalar.Reduce(scalar.Scalar(random.Below(math.MaxUint64)).Bytes())
}

func TestDigitsAreInRangeAndSumToTheScalar(t *testing.T) {
	random := vectors.NewRandom()
	for range 2000 {
		k, total := randomScalar(random), new(big.Int)
		d := recode(k)
		for _, digit := range slices.Backward(d[:]) {
			require.True(t, digit > -entries && digit <= entries)
			total.Lsh(total, window).Add(total, big.NewInt(digit))
		}
		require.Equal(t, vectors.Integer(k[:]...).String(), total.String())
	}
}

func TestTablesAgreeWithDoubleAndAdd(t *testing.T) {
	random := vectors.NewRandom()
	for range 50 {
		k := randomScalar(random)
		want := new(Affine).point()
		for bit := scalar.Bits - 1; bit >= 0; bit-- {
			double := want.affine()
			want.add(&double)
			if k[bit/64]>>(bit%64)&1 == 1 {
				want.add(&generator)
			}
		}
		require.Equal(t, encode(want), encode(Generator().Mul(k)))

		j := randomScalar(random)
		require.Equal(t, encode(want), encode(PublicSum(Generator(), j, Generator(), scalar.Sub(k, j))))
	}
}

func BenchmarkNewTable(b *testing.B) {
	for b.Loop() {
		NewTable(generator)
	}
}
