package curve

import (
	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
)

// affine is a group element other than the neutral, as a point of odd order in the curve's own
// coordinates. A [Point] stands for that point plus (0, 0), which takes x to b/x and x/y to −x/y.
type affine struct{ x, y quintic.Element }

func (a *affine) point() Point {
	p := Point{x: quintic.Element{0, bOverZ}, z: a.x, t: a.y}
	p.u.Sub(&p.u, &a.x)
	return p
}

// affine is the inverse of point. p must not be the neutral.
func (p *Point) affine() (a affine) {
	// x = b·z/p.x and y = −x·t/u, with one inversion for both.
	var scale quintic.Element
	scale.Mul(&p.x, &p.u)
	scale.Inverse(&scale)
	scale.Mul(&scale, &p.z)
	scale.MulZ(&scale, bOverZ)
	a.x.Mul(&scale, &p.u)
	scale.Mul(&scale, &p.t)
	a.y.Sub(&a.y, &scale)
	return a
}

// addPairs adds to every 2·gap-th point the one that is gap places on, which it overwrites. It takes
// constant time. The two of a pair must not be equal or opposite.
//
// Each sum needs the slope of a chord, its rise over its run. One inversion serves them all
// (Montgomery's trick), which leaves five multiplications and a squaring for each sum, where
// [Point.Add] takes ten.
//
//go:norace
func addPairs(points *[digits]affine, gap int) {
	var (
		runs, rise quintic.Element // runs is the product of the runs so far
		factor     quintic.Factor
	)
	// The second point of a pair becomes the run, and the rise times all earlier runs.
	for i := 0; i < digits; i += 2 * gap {
		p, q := &points[i], &points[i+gap]
		q.x.Sub(&q.x, &p.x)
		if i == 0 {
			q.y.Sub(&q.y, &p.y)
			runs = q.x
			continue
		}
		rise.Sub(&q.y, &p.y)
		factor.Set(&runs)
		q.y.MulBy(&rise, &factor)
		runs.MulBy(&q.x, &factor)
	}

	// On the way back, inverse is that of the runs up to and including this pair's.
	var inverse, slope, square, shift quintic.Element
	inverse.Inverse(&runs)
	for i := digits - 2*gap; i >= 0; i -= 2 * gap {
		p, q := &points[i], &points[i+gap]
		factor.Set(&inverse)
		slope.MulBy(&q.y, &factor)
		if i > 0 {
			inverse.MulBy(&q.x, &factor)
		}
		// The sum is x = slope² − 2 − 2·p.x − run and y = slope·(p.x − x) − p.y.
		factor.Set(&slope)
		square.Square(&factor)
		square[0] = field.Sub(square[0], 2)
		for k, c := range &p.x {
			x := field.Sub(field.Sub(field.Sub(square[k], q.x[k]), c), c)
			p.x[k], shift[k] = x, field.Sub(c, x)
		}
		rise.MulBy(&shift, &factor)
		p.y.Sub(&rise, &p.y)
	}
}
