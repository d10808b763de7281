package poseidon2

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/vectors"
)

func TestHashesMatchTheOfficialSigner(t *testing.T) {
	for _, v := range vectors.Load[[]struct{ In, Out []vectors.Word }](t, "poseidon2", "permutation") {
		s := state(vectors.Words(v.In))
		s.permute()
		require.Equal(t, vectors.Words(v.Out), s[:])
	}
	for _, v := range vectors.Load[[]struct {
		In, H4 []vectors.Word
		H5     vectors.Hex
	}](t, "poseidon2", "sponge") {
		sum := Sum(vectors.Words(v.In))
		require.Equal(t, vectors.Words(v.H4), sum[:4])
		require.Equal(t, v.H5, vectors.Hex(sum.Bytes()))
	}
}

// model is the permutation by its definition, on big integers and the published constants.
type model struct {
	M4       [4][4]uint64
	Diagonal [12]vectors.Word    `json:"internal_diagonal"`
	Full     [8][12]vectors.Word `json:"full_round_constants"`
	Partial  [22]vectors.Word    `json:"partial_round_constants"`
}

var prime = vectors.Integer(field.P)

func multiply(entry func(i, j int) uint64, s state) (product state) {
	for i := range s {
		var sum, a, b big.Int
		for j := range s {
			sum.Add(&sum, a.Mul(a.SetUint64(entry(i, j)), b.SetUint64(s[j])))
		}
		product[i] = sum.Mod(&sum, prime).Uint64()
	}
	return product
}

func (m *model) external(i, j int) uint64 {
	if i/4 == j/4 {
		return 2 * m.M4[i%4][j%4]
	}
	return m.M4[i%4][j%4]
}

func (m *model) internal(i, j int) uint64 {
	if i == j {
		return uint64(m.Diagonal[i]) + 1
	}
	return 1
}

func (m *model) permute(s state) state {
	sbox := func(v uint64, constant vectors.Word) uint64 {
		x := new(big.Int).Add(vectors.Integer(v), vectors.Integer(uint64(constant)))
		return x.Exp(x, big.NewInt(7), prime).Uint64()
	}
	s = multiply(m.external, s)
	for round, constants := range m.Full {
		if round == 4 {
			for _, constant := range m.Partial {
				s[0] = sbox(s[0], constant)
				s = multiply(m.internal, s)
			}
		}
		for i := range s {
			s[i] = sbox(s[i], constants[i])
		}
		s = multiply(m.external, s)
	}
	return s
}

func TestPermutationAgreesWithBigIntegersOnUnreducedInput(t *testing.T) {
	m, random := vectors.Load[model](t, "constants", "poseidon2"), vectors.NewRandom()
	for range 300 {
		var s state
		for i := range s {
			s[i] = random.Word()
		}
		want := m.permute(s)
		s.permute()
		require.Equal(t, want, s)
	}
}
