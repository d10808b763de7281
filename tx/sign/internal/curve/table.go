package curve

import (
	"sync"

	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
)

const (
	window  = 6                      // bits in a digit
	entries = 1 << (window - 1)      // the largest digit; signs halve the table
	digits  = scalar.Bits/window + 1 // with room for the last carry
)

// Table holds every digit's multiple of one element, so that multiplying it takes no doubling.
type Table [digits]row

// row i holds 1, 2, …, entries times 2^(window·i) times the element.
type row [entries]Affine

// Generator returns the generator's table, which the first call builds.
var Generator = sync.OnceValue(func() *Table { return NewTable(generator) })

// NewTable tabulates base.
func NewTable(base Affine) *Table {
	t := new(Table)
	for i := range t {
		t[i][0] = base
		p := base.point()
		for j := 1; j < entries; j++ {
			p.add(&base)
			t[i][j] = p.affine()
		}
		p.add(&t[i][entries-1])
		base = p.affine()
	}
	return t
}

// Mul returns k times the table's element, in constant time.
func (t *Table) Mul(k scalar.Scalar) Point {
	var q Affine
	d := recode(k)
	t[0].choose(&q, d[0])
	p := q.point()
	for i := 1; i < digits; i++ {
		t[i].choose(&q, d[i])
		p.add(&q)
	}
	return p
}

// PublicSum returns j times a's element plus k times b's. Its timing reveals j and k.
//
//go:norace
func PublicSum(a *Table, j scalar.Scalar, b *Table, k scalar.Scalar) Point {
	p := new(Affine).point()
	dj, dk := recode(j), recode(k)
	for i := range digits {
		a[i].addPublic(&p, dj[i])
		b[i].addPublic(&p, dk[i])
	}
	return p
}

// recode writes k in digits from 1 − entries to entries, least significant first.
//
//go:norace
func recode(k scalar.Scalar) (d [digits]int64) {
	var carry int64
	for i := range d {
		word, shift := i*window/64, i*window%64
		chunk := k[word] >> shift
		if word+1 < len(k) {
			chunk |= k[word+1] << (64 - shift)
		}
		digit := int64(chunk&(1<<window-1)) + carry
		carry = (entries - digit) >> 63 & 1
		d[i] = digit - carry<<window
	}
	return d
}

// choose sets q to the digit's multiple. It reads every entry and keeps one by a mask, so that
// neither a branch nor an address depends on the digit. Zero keeps none, which leaves the neutral.
//
//go:norace
func (r *row) choose(q *Affine, digit int64) {
	sign := digit >> 63
	size := (digit ^ sign) - sign
	var x0, x1, x2, x3, x4, u0, u1, u2, u3, u4 uint64
	for i := range r {
		e, keep := &r[i], uint64(((size^int64(i+1))-1)>>63)
		x0 |= e.x[0] & keep
		x1 |= e.x[1] & keep
		x2 |= e.x[2] & keep
		x3 |= e.x[3] & keep
		x4 |= e.x[4] & keep
		u0 |= e.u[0] & keep
		u1 |= e.u[1] & keep
		u2 |= e.u[2] & keep
		u3 |= e.u[3] & keep
		u4 |= e.u[4] & keep
	}
	q.x = quintic.Element{x0, x1, x2, x3, x4}
	q.u = quintic.Element{u0, u1, u2, u3, u4}
	for i, c := range q.u {
		q.u[i] = field.Sub(c&^uint64(sign), c&uint64(sign))
	}
}

//go:norace
func (r *row) addPublic(p *Point, digit int64) {
	switch {
	case digit > 0:
		p.add(&r[digit-1])
	case digit < 0:
		q := r[-digit-1]
		q.u.Sub(&quintic.Element{}, &q.u)
		p.add(&q)
	}
}
