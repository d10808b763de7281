package model

import (
	"math/big"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/internal/digits"
)

// A slab makes decimals eight to an allocation. [decimal.New] needs two allocations for each, which
// would be a third of the time of decoding. The price is that a decimal keeps its seven neighbours alive.
type slab struct {
	block *[8]coefficient
	left  int
}

type coefficient struct {
	big.Int
	words [2]big.Word
}

// decimalFields is how package decimal lays a Decimal out. It has no constructor that takes a big.Int without copying it.
type decimalFields struct {
	value *big.Int
	exp   int32
}

// slabWorks is false on a 32-bit machine, or with a release of package decimal that has other fields.
// Decimals then take the general path.
var slabWorks = bits.UintSize == 64 && reflect.DeepEqual(fieldsOf[decimal.Decimal](), fieldsOf[decimalFields]())

func fieldsOf[T any]() (fields []reflect.StructField) {
	for f := range reflect.TypeFor[T]().Fields() {
		fields = append(fields, reflect.StructField{Name: f.Name, Type: f.Type, Offset: f.Offset})
	}
	return fields
}

var zeroCoefficient big.Int // shared, since a decimal never changes

// decimal returns the value of a number.
func (s *slab) decimal(n *number) decimal.Decimal {
	d := decimalFields{&zeroCoefficient, -int32(n.decimals)}
	if n.whole|n.fraction != 0 {
		if s.left == 0 {
			s.block = new([8]coefficient)
			s.left = len(s.block)
		}
		s.left--
		c := &s.block[s.left]
		d.value = &c.Int
		high, low := bits.Mul64(n.whole, digits.Pow10[n.decimals])
		low, carry := bits.Add64(low, n.fraction, 0)
		c.words[0], c.words[1] = big.Word(low), big.Word(high+carry)
		c.SetBits(c.words[:1+min(high+carry, 1)])
		if n.negative {
			c.Neg(&c.Int)
		}
	}
	return *(*decimal.Decimal)(unsafe.Pointer(&d))
}
