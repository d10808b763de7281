// Package model holds the venue's nouns and errors, the same on either transport.
//
// Money is [decimal.Decimal] and instants are [time.Time]. Hot paths hold int64 ticks instead, which a
// [Market] converts exactly. Every noun decodes from the venue's JSON with encoding/json, or faster
// with [Unmarshal], and survives a round trip through [json.Marshal].
package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/shopspring/decimal"
)

// Unmarshal decodes the venue's JSON into what v points to: a noun, or any struct, slice or
// integer-keyed map of them. It reads json tags as encoding/json does, except that:
//
//   - keys match in their exact case, since a candle has both v and V;
//   - null is the zero value, and so is "" for a number or a time;
//   - numbers and strings stand in for each other, and a boolean may be 0 or 1;
//   - a time is RFC 3339, or Unix seconds, milliseconds or microseconds, told apart by size;
//   - a slice takes a list, one object, or an object of either keyed by id, which it flattens;
//   - a decimal of absurd length or exponent is an error;
//   - floats and base64 bytes are not supported, and invalid UTF-8 is not replaced;
//   - UnmarshalJSON methods are not called.
func Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("cannot decode into %T: want a pointer", v)
	}
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	if t := target.Type(); t != d.lastType { // the look-up would be a tenth of a small frame's time
		d.lastType, d.lastLayout = t, layoutOf(t)
	}
	return d.unmarshal(data, target.Elem(), d.lastLayout)
}

// A finisher derives fields from others once its object is decoded.
type finisher interface{ finish() }

var (
	decimalType = reflect.TypeFor[decimal.Decimal]()
	timeType    = reflect.TypeFor[time.Time]()
	rawType     = reflect.TypeFor[json.RawMessage]()
)

// isObject reports whether the type is a struct that JSON writes with keys.
func isObject(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != decimalType && t != timeType
}

// decoder fills in values by reflection. Each method is given the layout of the struct that its
// value is or holds.
type decoder struct {
	scanner
	lastType   reflect.Type
	lastLayout *layout
	slab       slab
	strings    [256]string // see intern
	lists      int         // how many slices are being filled, one within another
	lastRow    int         // the length of the latest row's text
	// slow counts the keys and scalar fields that missed the fast path. Tests hold it at zero.
	slow int
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func (d *decoder) unmarshal(data []byte, v reflect.Value, l *layout) error {
	d.data, d.at, d.depth = data, 0, 0
	err := d.value(v, l)
	d.peek()
	if err == nil && d.at < len(data) {
		err = errors.New("unexpected data after the JSON value")
	}
	d.data = nil
	return err
}

func (d *decoder) value(v reflect.Value, l *layout) error {
	switch next, kind := d.peek(), v.Kind(); {
	case next == 'n':
		v.SetZero()
		return d.skip()
	case kind == reflect.Struct && l != nil:
		return d.object(v, l)
	case kind == reflect.Slice && v.Type() == rawType:
		raw, err := d.raw()
		v.SetBytes(bytes.Clone(raw))
		return err
	case kind == reflect.Slice:
		v.SetZero()
		d.lists++
		err := d.rows(v, l)
		d.lists--
		return err
	case kind == reflect.Map:
		return d.table(v, l)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(v.Elem(), l)
	case next == '"' || kind == reflect.String && next != '-' && next-'0' > 9:
		text, err := d.text()
		if err != nil {
			return err
		}
		return setScalar(v, text)
	}
	raw, err := d.raw()
	if err != nil {
		return err
	}
	return setScalar(v, raw)
}

func (d *decoder) skip() error {
	_, err := d.raw()
	return err
}

func (d *decoder) object(v reflect.Value, l *layout) error {
	if err := d.enter(); err != nil {
		return err
	}
	address := unsafe.Pointer(v.UnsafeAddr())
	for before, m := byte('{'), &l.start; before == '{' || !d.skipByte('}'); before = ',' {
		var err error
		if guess, rest := m.next.Load(), d.data[d.at:]; guess != nil && len(rest) > 0 && rest[0] == before && guess.opens(rest[1:]) {
			m, d.at = guess, d.at+1+len(guess.written)
		} else if m, err = d.member(before, l, m); err != nil {
			return err
		} else if m == nil {
			break
		}
		if m.kind == objectField && d.peek() == '{' {
			err = d.object(v.Field(m.index[0]), m.inner)
		} else if !d.fastValue(m, address) {
			err = d.field(v, m)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.key, err)
		}
	}
	d.depth--
	if l.finishes {
		v.Addr().Interface().(finisher).finish()
	}
	return nil
}

// member reads the next key of an object, and returns nil at the object's end.
func (d *decoder) member(before byte, l *layout, previous *member) (*member, error) {
	if more, err := d.more(before, '}'); !more {
		return nil, err
	}
	key, err := d.key()
	if err != nil {
		return nil, err
	}
	d.slow++
	return l.find(key, previous), nil
}

func (d *decoder) field(object reflect.Value, m *member) error {
	if m.kind == noField {
		return d.skip()
	}
	if m.kind != otherField && m.kind != objectField {
		d.slow++
	}
	field, err := object.FieldByIndexErr(m.index)
	if err != nil {
		return err
	}
	return d.value(field, m.inner)
}

func (d *decoder) table(v reflect.Value, l *layout) error {
	v.Set(reflect.MakeMap(v.Type()))
	return d.members(func(id []byte) error {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := errors.Join(setScalar(key, id), d.value(value, l)); err != nil {
			return err
		}
		v.SetMapIndex(key, value)
		return nil
	})
}

func (d *decoder) rows(rows reflect.Value, l *layout) error {
	if d.keyedByID() {
		return d.members(func([]byte) error { return d.group(rows, l) })
	}
	return d.group(rows, l)
}

// group appends a list of rows, or a lone one.
func (d *decoder) group(rows reflect.Value, l *layout) error {
	if d.peek() == '[' {
		return d.each('[', ']', func() error { return d.row(rows, l) })
	}
	return d.row(rows, l)
}

func (d *decoder) row(rows reflect.Value, l *layout) error {
	if d.peek() == 'n' {
		return d.skip()
	}
	n, start := rows.Len(), d.at
	if n == rows.Cap() {
		rows.Grow(d.rowsToCome(n))
	}
	rows.SetLen(n + 1)
	err := d.value(rows.Index(n), l)
	d.lastRow = d.at - start
	return err
}

// rowsToCome guesses how much room a full slice of n rows will need. Rows are large, and append's
// growth would copy them too often. An outermost list usually takes up the rest of the text.
func (d *decoder) rowsToCome(n int) int {
	if n == 0 || d.lists > 1 {
		return n + 1
	}
	return min(max((len(d.data)-d.at)/d.lastRow+1, n/4), 16*n)
}

// keyedByID reports whether an object comes next that is empty or starts with a numeric key. It
// does not move, so any syntax error shows again when the object is read.
func (d *decoder) keyedByID() bool {
	defer func(at int) { d.at = at }(d.at)
	if !d.accept('{') {
		return false
	}
	if d.peek() != '"' {
		return true
	}
	key, _ := d.text()
	return len(key) > 0 && key[0]-'0' <= 9
}

func setScalar(v reflect.Value, text []byte) error {
	ok := true
	switch {
	case len(text) == 0:
		v.SetZero()
	case v.Kind() == reflect.String:
		v.SetString(string(text))
	case v.CanInt():
		n, err := strconv.ParseInt(string(text), 10, 64)
		ok = err == nil && !v.OverflowInt(n)
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(string(text), 10, 64)
		ok = err == nil && !v.OverflowUint(n)
		v.SetUint(n)
	case v.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(string(text))
		ok = err == nil
		v.SetBool(b)
	case v.Type() == decimalType:
		*v.Addr().Interface().(*decimal.Decimal), ok = parseDecimal(text)
	case v.Type() == timeType:
		*v.Addr().Interface().(*time.Time), ok = parseTime(text)
	default:
		ok = false
	}
	if !ok {
		return fmt.Errorf("cannot read %.40q as %s", text, v.Type())
	}
	return nil
}

func parseTime(text []byte) (t time.Time, ok bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		err = t.UnmarshalText(text)
		return t, err == nil
	}
	return UnixTime(n), true
}

// UnixTime converts one of the venue's timestamps to UTC. The unit follows from the size, which is
// unambiguous from 1974 to 5138. Zero and below mean unset, and give the zero time.
func UnixTime(n int64) time.Time {
	switch {
	case n <= 0:
		return time.Time{}
	case n < 1e11:
		return time.Unix(n, 0).UTC()
	case n < 1e14:
		return time.UnixMilli(n).UTC()
	case n < 1e17:
		return time.UnixMicro(n).UTC()
	}
	return time.Unix(0, n).UTC()
}
