package model

import (
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/internal/digits"
)

// This file is the decoder's fast path. It reads a field's value in the few forms that the venue
// usually writes, and stores it by its offset, without reflection. At anything else it reads nothing,
// so the general path in decode.go alone decides what is an error.

// fieldKind says how the fast path stores a field.
type fieldKind uint8

const (
	noField     fieldKind = iota // the struct has no field for the key
	otherField                   // it takes the general path
	objectField                  // a struct, and not within an embedded one
	int64Field
	uint8Field
	decimalField
	timeField
	stringField
	boolField
)

// kindAt returns the kind of a struct's field, and its offset through any embedded structs.
func kindAt(t reflect.Type, index []int) (kind fieldKind, offset uintptr) {
	for _, i := range index {
		if t.Kind() != reflect.Struct { // an embedded pointer
			return otherField, 0
		}
		t, offset = t.Field(i).Type, offset+t.Field(i).Offset
	}
	switch k := t.Kind(); {
	case t == decimalType && slabWorks:
		return decimalField, offset
	case t == timeType:
		return timeField, offset
	case isObject(t) && len(index) == 1:
		return objectField, offset
	case k == reflect.Int64 || k == reflect.Int && t.Size() == 8:
		return int64Field, offset
	case k == reflect.Uint8:
		return uint8Field, offset
	case k == reflect.String:
		return stringField, offset
	case k == reflect.Bool:
		return boolField, offset
	}
	return otherField, 0
}

// fastValue reads a member's value into the struct at object, and reports whether it did.
func (d *decoder) fastValue(m *member, object unsafe.Pointer) bool {
	var n number
	rest, field, length := d.data[d.at:], unsafe.Add(object, m.offset), 0
	switch m.kind {
	case noField:
		if len(rest) > 0 && rest[0] == '"' {
			length = plainString(rest)
		} else {
			length = n.read(rest)
		}
	case stringField:
		length = plainString(rest)
		if length > 0 {
			*(*string)(field) = d.intern(rest[1 : length-1])
		}
	case boolField:
		if len(rest) >= 4 && string(rest[:4]) == "true" {
			*(*bool)(field), length = true, 4
		} else if len(rest) >= 5 && string(rest[:5]) == "false" {
			*(*bool)(field), length = false, 5
		}
	case decimalField:
		length = n.read(rest)
		if length > 0 {
			*(*decimal.Decimal)(field) = d.slab.decimal(&n)
		}
	case int64Field, timeField, uint8Field:
		length = n.read(rest)
		if length == 0 || n.decimals > 0 || n.whole > math.MaxInt64 {
			return false
		}
		integer := int64(n.whole)
		if n.negative {
			integer = -integer
		}
		switch {
		case m.kind == int64Field:
			*(*int64)(field) = integer
		case m.kind == timeField:
			*(*time.Time)(field) = UnixTime(integer)
		case n.negative || integer > math.MaxUint8:
			return false
		default:
			*(*uint8)(field) = uint8(integer)
		}
	}
	d.at += length
	return length > 0
}

// plainString returns the length of the string that text begins with, quotes included, or 0 if it
// is none or has escapes.
func plainString(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	if end := 1 + plainLength(text[1:]); end < len(text) && text[end] == '"' {
		return end + 1
	}
	return 0
}

// number is a number as it is written: its digits before and after the point, and how many come after.
type number struct {
	whole, fraction uint64
	decimals        int
	negative        bool
}

// read takes the number that text begins with, in quotes or not, and returns its length. That is 0
// if it has an exponent, a needless zero in front, or too many digits on either side of its point.
func (n *number) read(text []byte) (length int) {
	switch { // a third of an order's numbers are zero
	case len(text) < 3:
		return 0
	case string(text[:2]) == "0,":
		return 1
	case string(text[:3]) == `"0"`:
		return 3
	}
	start, quoted := 0, text[0] == '"'
	if quoted {
		start++
	}
	n.negative = text[start] == '-'
	if n.negative {
		start++
	}
	length = start
	if first := digits.Load(text[start:]); first.Full() { // an id or a time
		second := digits.Load(text[start+digits.PerWord:])
		count := second.Count()
		n.whole, length = first.Value(digits.PerWord)*digits.Pow10[count]+second.Value(count), start+digits.PerWord+count
	}
	n.whole, length = addDigits(n.whole, text, length)
	if count := length - start; count == 0 || count > digits.Max || count > 1 && text[start] == '0' {
		return 0
	}
	if length < len(text) && text[length] == '.' {
		start = length + 1
		n.fraction, length = addDigits(0, text, start)
		n.decimals = length - start
		if n.decimals == 0 || n.decimals > digits.Max {
			return 0
		}
	}
	switch {
	case length == len(text):
	case quoted && text[length] == '"':
		return length + 1
	case !quoted && (text[length] == ',' || text[length] == '}'):
		return length
	}
	return 0
}

// addDigits appends to n the digits of text from i on, and returns where they end. For a few digits
// this loop is faster than a [digits.Word], since the processor guesses the length and reads on.
func addDigits(n uint64, text []byte, i int) (uint64, int) {
	for ; uint(i) < uint(len(text)) && text[i]-'0' <= 9; i++ {
		n = n*10 + uint64(text[i]-'0')
	}
	return n, i
}

// intern returns text as a string. Symbols and statuses come again and again, so it keeps the
// latest short ones, and allocates only for a new one.
func (d *decoder) intern(text []byte) string {
	const maxLength = 32
	if len(text) == 0 || len(text) > maxLength {
		return string(text)
	}
	slot := &d.strings[(len(text)*29+int(text[0])*7+int(text[len(text)/2])*3+int(text[len(text)-1]))%len(d.strings)]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}
