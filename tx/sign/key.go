package sign

import (
	"crypto/rand"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"

	"github.com/paceline/paceline/tx/sign/internal/curve"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
)

var (
	errNoKey   = errors.New("sign: no private key; get one from ParseKey or GenerateKey")
	errBadHash = errors.New("sign: the hash is not five reduced field elements")
)

// Key is a private API key, and a [Signer]. It is safe for concurrent use. Printing, logging or
// marshalling it never shows the secret: only [Key.Secret] does.
type Key struct {
	// A closure, because reflection cannot look inside one. fmt skips the methods of a value in an
	// unexported field, and under some verbs follows its pointers.
	secret func() scalar.Scalar
	public PublicKey
}

// ParseKey reads a private key of 80 hex digits in either case. It ignores a leading 0x and
// surrounding white space or byte-order marks. Its errors match [ErrInvalidKey] and never quote the text.
func ParseKey(text string) (*Key, error) { return parseExactKey(tidy(text)) }

// parseExactKey accepts just what the venue's signer does, less the zero key.
func parseExactKey(text string) (*Key, error) {
	b, err := decodeKey(text)
	if err != nil {
		return nil, err
	}
	d := scalar.Reduce(b)
	if d.IsZero() {
		return nil, fmt.Errorf("%w: it is zero, so anyone could sign with it", ErrInvalidKey)
	}
	return newKey(d), nil
}

// GenerateKey returns a new random key. The venue accepts it once its public key is registered.
func GenerateKey() *Key { return newKey(randomScalar(scalar.Scalar{}, Hash{})) }

func newKey(d scalar.Scalar) *Key {
	public := curve.Generator().Mul(d)
	return &Key{secret: func() scalar.Scalar { return d }, public: public.Encode().Bytes()}
}

// Secret returns the private key in hex, as ParseKey reads it.
func (k *Key) Secret() string {
	if k.secret == nil {
		return ""
	}
	return encodeKey(k.secret().Bytes())
}

// PublicKey returns the key that the venue lists for k.
func (k *Key) PublicKey() PublicKey { return k.public }

// Format prints the public key, whatever the verb.
func (k Key) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, "sign.Key(public "+k.public.String()+")")
}

// Sign signs h in constant time. Signatures are randomised, so no two are alike.
func (k *Key) Sign(h Hash) (Signature, error) {
	if k == nil || k.secret == nil {
		return Signature{}, errNoKey
	}
	message, ok := quintic.FromBytes(h)
	if !ok {
		return Signature{}, errBadHash
	}
	d := k.secret()
	return schnorr(d, randomScalar(d, h), message), nil
}

// schnorr signs with the one-time scalar k. A k that is known, biased or used twice gives away d.
func schnorr(d, k scalar.Scalar, message quintic.Element) (sig Signature) {
	commitment := curve.Generator().Mul(k)
	e := challenge(commitment.Encode(), message)
	*(*[40]byte)(sig[:40]) = scalar.Sub(k, scalar.Mul(e, d)).Bytes()
	*(*[40]byte)(sig[40:]) = e.Bytes()
	return sig
}

// randomScalar draws a non-zero scalar. The key and the message are hashed in with the fresh bytes,
// so that a generator that repeats, as in a cloned virtual machine, cannot give two messages one k.
func randomScalar(d scalar.Scalar, h Hash) scalar.Scalar {
	var seed [111]byte // the most that fits one block of SHA-512
	*(*[40]byte)(seed[:40]) = d.Bytes()
	*(*Hash)(seed[40:80]) = h
	for {
		rand.Read(seed[80:])
		if k := scalar.ReduceWide(sha512.Sum512(seed[:])); !k.IsZero() {
			return k
		}
	}
}
