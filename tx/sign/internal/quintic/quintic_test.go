package quintic

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

func apply(op func(e, a, b *Element), a, b Element) Element {
	op(&a, &a, &b)
	return a
}

func TestOperationsMatchTheOfficialSigner(t *testing.T) {
	element := func(h vectors.Hex) Element {
		e, ok := FromBytes(h)
		require.True(t, ok)
		require.Equal(t, h, vectors.Hex(e.Bytes()))
		return e
	}
	for _, v := range vectors.Load[[]struct {
		A, B, Add, Sub, Mul vectors.Hex
		Frobenius           vectors.Hex  `json:"frobenius_a"`
		Inverse             vectors.Hex  `json:"inv_a"`
		Square              vectors.Hex  `json:"square_a"`
		Sqrt                *vectors.Hex `json:"sqrt_a"`
	}](t, "extension", "ops") {
		a, b := element(v.A), element(v.B)
		require.Equal(t, element(v.Add), apply((*Element).Add, a, b))
		require.Equal(t, element(v.Sub), apply((*Element).Sub, a, b))
		require.Equal(t, element(v.Mul), apply((*Element).Mul, a, b))
		require.Equal(t, element(v.Square), apply((*Element).Mul, a, a))
		var conjugate Element
		conjugate.frobenius(&a, 1)
		require.Equal(t, element(v.Frobenius), conjugate)

		var e Element
		e.Inverse(&a)
		require.Equal(t, element(v.Inverse), e)
		require.Equal(t, v.Sqrt != nil, e.Sqrt(&a))
		if v.Sqrt != nil {
			root := element(*v.Sqrt)
			require.Contains(t, []Element{root, apply((*Element).Sub, Element{}, root)}, e)
		}
	}
}

func schoolbook(a, b Element) (product Element) {
	var sums [5]big.Int
	for i := range a {
		for j := range b {
			term := new(big.Int).Mul(vectors.Integer(a[i]), vectors.Integer(b[j]))
			if i+j >= 5 {
				term.Mul(term, big.NewInt(3))
			}
			sums[(i+j)%5].Add(&sums[(i+j)%5], term)
		}
	}
	for i := range sums {
		product[i] = sums[i].Mod(&sums[i], vectors.Integer(field.P)).Uint64()
	}
	return product
}

func TestOperationsAgreeWithBigIntegers(t *testing.T) {
	random := vectors.NewRandom()
	for range 2000 {
		a, b := Element(random.Below(field.P)), Element(random.Below(field.P))
		require.Equal(t, schoolbook(a, b), apply((*Element).Mul, a, b))

		var f Factor
		f.Set(&a)
		e := a
		e.Square(&f)
		require.Equal(t, schoolbook(a, a), e)

		e = a
		e.MulZ(&e, 263)
		require.Equal(t, schoolbook(a, Element{0, 263}), e)

		e.Inverse(&a)
		require.Equal(t, Element{1}, schoolbook(a, e))

		square := schoolbook(a, a)
		require.True(t, e.Sqrt(&square))
		require.Equal(t, square, schoolbook(e, e))
	}
}
