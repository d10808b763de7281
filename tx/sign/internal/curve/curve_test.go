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

func decode(t *testing.T, h vectors.Hex) Point {
	w, _ := quintic.FromBytes(h)
	p, ok := Decode(w)
	require.True(t, ok)
	return p
}

func encode(p Point) vectors.Hex { return p.Encode().Bytes() }

func sum(p, q Point) Point {
	p.Add(&q)
	return p
}

func quotient(a, b quintic.Element) vectors.Hex {
	b.Inverse(&b)
	a.Mul(&a, &b)
	return a.Bytes()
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
			require.Equal(t, v.X, quotient(p.x, p.z))
			require.Equal(t, v.U, quotient(p.u, p.t))
			require.Equal(t, v.W, encode(p))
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
		p, k := decode(t, v.P), scalar.Reduce(v.K)
		require.Equal(t, v.Out, encode(doubleAndAdd(p, k)))
		if p != neutral { // which has no table
			require.Equal(t, v.Out, encode(NewTable(p).Mul(k)))
		}
	}
}

func randomScalar(random vectors.Random) scalar.Scalar {
	return scalar.Reduce(scalar.Scalar(random.Below(math.MaxUint64)).Bytes())
}

func TestDigitsAreOddAndSumToTheScalar(t *testing.T) {
	random := vectors.NewRandom()
	last := scalar.Sub(scalar.Scalar{}, scalar.Scalar{1})
	order := new(big.Int).Add(vectors.Integer(last[:]...), big.NewInt(1))
	for range 2000 {
		k, total := randomScalar(random), new(big.Int)
		d := recode(k)
		for _, digit := range slices.Backward(d[:]) {
			require.True(t, digit&1 == 1 && digit > -2*entries && digit < 2*entries)
			total.Lsh(total, window).Add(total, big.NewInt(digit))
		}
		require.Equal(t, vectors.Integer(k[:]...).String(), total.Mod(total, order).String())
	}
}

func doubleAndAdd(p Point, k scalar.Scalar) Point {
	product := neutral
	for bit := scalar.Bits - 1; bit >= 0; bit-- {
		product.Add(&product)
		if k[bit/64]>>(bit%64)&1 == 1 {
			product.Add(&p)
		}
	}
	return product
}

// Near zero, the order and the powers of two, digits cancel each other as nearly as they can.
func TestTablesAgreeWithDoubleAndAdd(t *testing.T) {
	var scalars []scalar.Scalar
	for small := range uint64(70) {
		scalars = append(scalars, scalar.Scalar{small})
	}
	for bit := range scalar.Bits - 1 {
		var power scalar.Scalar
		power[bit/64] = 1 << (bit % 64)
		scalars = append(scalars, power, scalar.Sub(power, scalar.Scalar{1}))
	}
	random := vectors.NewRandom()
	for range 200 {
		scalars = append(scalars, randomScalar(random))
	}
	for _, k := range scalars {
		product := Generator().Mul(k)
		require.Equal(t, encode(doubleAndAdd(generator, k)), encode(product), "%x", k)
		opposite := Generator().Mul(scalar.Sub(scalar.Scalar{}, k))
		require.Equal(t, encode(neutral), encode(sum(product, opposite)), "%x", k)
	}
}

func BenchmarkNewTable(b *testing.B) {
	for b.Loop() {
		NewTable(generator)
	}
}
