package sign

import (
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/paceline/paceline/tx/sign/internal/curve"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
)

// PublicKey is the encoded curve point by which the venue knows an API key.
type PublicKey [40]byte

// ParsePublicKey reads the forms that [ParseKey] does. It checks only the text, so that it can read
// whatever the venue lists; [NewVerifier] checks the point.
func ParsePublicKey(text string) (PublicKey, error) { return decodeKey(tidy(text)) }

// String returns the hex that the venue lists.
func (p PublicKey) String() string { return hex.EncodeToString(p[:]) }

// Verifier checks signatures under one public key. It is safe for concurrent use. Its first check
// builds a table of 80 KiB, so keep one Verifier for each key.
type Verifier struct{ table func() *curve.Table }

// NewVerifier returns an error matching [ErrInvalidKey] if no private key has this public key.
func NewVerifier(public PublicKey) (*Verifier, error) {
	w, reduced := quintic.FromBytes(public)
	point, onCurve := curve.Decode(w)
	if !reduced || !onCurve || public == (PublicKey{}) {
		return nil, fmt.Errorf("%w: it is not the public key of any private key", ErrInvalidKey)
	}
	return &Verifier{sync.OnceValue(func() *curve.Table { return curve.NewTable(point) })}, nil
}

// Verify reports whether sig signs h. It refuses unreduced encodings of either.
func (v *Verifier) Verify(h Hash, sig Signature) bool {
	sBytes, eBytes := [40]byte(sig[:40]), [40]byte(sig[40:])
	s, e := scalar.Reduce(sBytes), scalar.Reduce(eBytes)
	message, reduced := quintic.FromBytes(h)
	if !reduced || s.Bytes() != sBytes || e.Bytes() != eBytes {
		return false
	}
	point, other := curve.Generator().Mul(s), v.table().Mul(e)
	point.Add(&other)
	commitment := point.Encode()
	return commitment != quintic.Element{} && challenge(commitment, message) == e
}
