package curve

import (
	"sync"

	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
	"github.com/paceline/paceline/tx/sign/internal/scalar"
)

// A scalar is written in odd digits from −31 to 31.
const (
	window  = 5                 // bits in a digit
	digits  = 64                // they cover 320 bits, and halve evenly
	entries = 1 << (window - 1) // the positive digits
)

// Table holds every digit's multiple of one element, so that multiplying it takes no doubling.
type Table [digits]row

// row i holds 1, 3, …, 31 times 2^(window·i) times the element, one word of all the entries at a time.
type row struct {
	x, y [len(quintic.Element{})]column
}

// Generator returns the generator's table, which the first call builds.
var Generator = sync.OnceValue(func() *Table { return NewTable(generator) })

// NewTable tabulates base, which must not be the neutral.
func NewTable(base Point) *Table {
	t := new(Table)
	for i := range t {
		multiple, double := base, base
		double.Add(&base)
		for j := range entries {
			if j > 0 {
				multiple.Add(&double)
			}
			a := multiple.affine()
			for k := range a.x {
				t[i].x[k].put(j, a.x[k])
				t[i].y[k].put(j, a.y[k])
			}
		}
		base.Add(&multiple)
	}
	return t
}

// Mul returns k times the table's element, in constant time.
//
// It sums the digits' multiples in a binary tree. Below the root, the two of a pair are never equal
// or opposite: in units of the pair's lowest digit, one is an odd multiple of the element and the
// other an even one, and both are far below the group's order. The root gets the complete formula.
//
//go:norace
func (t *Table) Mul(k scalar.Scalar) Point {
	var terms [digits]affine
	for i, digit := range recode(k) {
		t[i].choose(&terms[i], digit)
	}
	for gap := 1; gap < digits/2; gap *= 2 {
		addPairs(&terms, gap)
	}
	low, high := terms[0].point(), terms[digits/2].point()
	low.Add(&high)
	return low
}

// recode writes k, or k plus the group's order if that is the odd one, in odd digits, least
// significant first.
//
//go:norace
func recode(k scalar.Scalar) (d [digits]int64) {
	// Each window's lowest bit is taken as set. Where it was clear, the digit below is lowered by 32
	// to make up for it.
	odd := k.Odd()
	for i := range d {
		word, shift := i*window/64, i*window%64
		chunk := odd[word] >> shift
		if word+1 < len(odd) {
			chunk |= odd[word+1] << (64 - shift)
		}
		d[i] = int64(chunk&(2<<window-1)|1) - 1<<window
	}
	d[digits-1] += 1 << window // it has no window above it
	return d
}

// choose sets q to the digit's multiple. It reads every entry and keeps one by masks, so that
// neither a branch nor an address depends on the digit.
//
//go:norace
func (r *row) choose(q *affine, digit int64) {
	sign := digit >> 63
	index := (digit ^ sign) >> 1
	place, group := index&3, index>>2
	p0, p1, p2 := atMost(place, 0), atMost(place, 1), atMost(place, 2)
	g0, g1, g2, g3 := atMost(group, 0), atMost(group^1, 0), atMost(group^2, 0), atMost(group^3, 0)
	for i := range q.x {
		x, y := &r.x[i], &r.y[i]
		q.x[i] = x[0].pick(p0, p1, p2)&g0 | x[1].pick(p0, p1, p2)&g1 | x[2].pick(p0, p1, p2)&g2 | x[3].pick(p0, p1, p2)&g3
		c := y[0].pick(p0, p1, p2)&g0 | y[1].pick(p0, p1, p2)&g1 | y[2].pick(p0, p1, p2)&g2 | y[3].pick(p0, p1, p2)&g3
		q.y[i] = field.Sub(c&^uint64(sign), c&uint64(sign))
	}
}

// atMost returns all ones if a ≤ b, and otherwise zero.
func atMost(a, b int64) uint64 { return uint64((a - b - 1) >> 63) }

// column is the same word of all the entries of a row.
type column [entries / 4]quad

// quad holds four words, each but the last XORed with the next. A word is then the XOR of those from
// its place on, and picking one takes two instructions a word, where masking each would take three.
type quad [4]uint64

// put stores an entry's word. Entries must come in order.
func (c *column) put(index int, word uint64) {
	q, place := &c[index/4], index%4
	q[place] = word
	if place > 0 {
		q[place-1] ^= word
	}
}

// pick returns one word. Mask pN says whether its place is at most N.
func (q *quad) pick(p0, p1, p2 uint64) uint64 { return ((q[0]&p0^q[1])&p1^q[2])&p2 ^ q[3] }
