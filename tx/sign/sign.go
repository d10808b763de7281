// Package sign hashes and signs Lighter's transactions and auth tokens.
//
// The scheme is Schnorr over the group ECgFp5, hashed with Poseidon2. A [Tx] is validated, hashed
// and written as the venue's tx_info; a [Signer], usually a [Key], signs the hash. Whatever touches
// a secret neither branches on it nor uses it in an address. The code is checked against vectors
// from the venue's own signer, and has not been audited.
package sign

import (
	"encoding/hex"

	"github.com/paceline/paceline/tx/sign/internal/poseidon2"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
)

// Hash is what gets signed: five field elements, each little-endian.
type Hash [40]byte

// String returns the hex by which the venue reports a transaction.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Sum hashes the elements, each taken modulo the field's prime. The venue's four-element hash is
// the first 32 bytes. There is no padding, so lists of different lengths can collide.
func Sum(elements ...uint64) Hash { return poseidon2.Sum(elements).Bytes() }

// Signature is the response s and then the challenge e, each little-endian.
type Signature [80]byte

// Signer signs with one API key. It must be safe for concurrent use.
type Signer interface {
	Sign(Hash) (Signature, error)
	PublicKey() PublicKey
}

// challenge binds a commitment to a message.
func challenge(commitment, message quintic.Element) scalar.Scalar {
	return scalar.Reduce(sumPair(commitment, message).Bytes())
}

func sumPair(a, b quintic.Element) quintic.Element {
	var preimage [10]uint64
	copy(preimage[:5], a[:])
	copy(preimage[5:], b[:])
	return poseidon2.Sum(preimage[:])
}
