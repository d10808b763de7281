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
	"io"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-faster/jx"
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
//   - UnmarshalJSON methods are not called.
func Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("cannot decode into %T: want a pointer", v)
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	if err := decode(d, target.Elem()); err != nil {
		return err
	}
	if err := d.Skip(); err != io.EOF { //nolint:errorlint // only the bare value means a clean end
		return errors.New("unexpected data after the JSON value")
	}
	return nil
}

// A finisher derives fields from others once its object is decoded.
type finisher interface{ finish() }

var (
	decimalType = reflect.TypeFor[decimal.Decimal]()
	timeType    = reflect.TypeFor[time.Time]()
	rawType     = reflect.TypeFor[json.RawMessage]()
)

func decode(d *jx.Decoder, v reflect.Value) error {
	if d.Next() == jx.Null {
		v.SetZero()
		return d.Null()
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct && v.Type() != decimalType && v.Type() != timeType:
		return decodeStruct(d, v)
	case kind == reflect.Slice && v.Type() == rawType:
		raw, err := d.Raw()
		v.SetBytes(bytes.Clone(raw))
		return err
	case kind == reflect.Slice:
		v.SetZero()
		return appendRows(d, v)
	case kind == reflect.Map:
		return decodeMap(d, v)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(d, v.Elem())
	case kind == reflect.String && d.Next() != jx.Number:
		text, err := d.Str()
		v.SetString(text)
		return err
	}
	text, err := scalarText(d)
	if err != nil {
		return err
	}
	return setScalar(v, text)
}

func decodeStruct(d *jx.Decoder, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		index, known := fields[string(key)]
		if !known {
			return d.Skip()
		}
		field, err := v.FieldByIndexErr(index)
		if err == nil {
			err = decode(d, field)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	})
	if f, ok := reflect.TypeAssert[finisher](v.Addr()); ok {
		f.finish()
	}
	return err
}

var fieldCache sync.Map // reflect.Type to map[string][]int

// fieldsOf returns the index of each tagged field of a struct, by key.
func fieldsOf(t reflect.Type) map[string][]int {
	if fields, ok := fieldCache.Load(t); ok {
		return fields.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" && f.IsExported() {
			fields[key] = f.Index
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func decodeMap(d *jx.Decoder, v reflect.Value) error {
	v.Set(reflect.MakeMap(v.Type()))
	return d.ObjBytes(func(d *jx.Decoder, id []byte) error {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := errors.Join(setScalar(key, id), decode(d, value)); err != nil {
			return err
		}
		v.SetMapIndex(key, value)
		return nil
	})
}

func appendRows(d *jx.Decoder, rows reflect.Value) error {
	if d.Next() == jx.Object && keyedByID(d) {
		return d.ObjBytes(func(d *jx.Decoder, _ []byte) error { return appendGroup(d, rows) })
	}
	return appendGroup(d, rows)
}

// appendGroup appends a list of rows, or a lone one.
func appendGroup(d *jx.Decoder, rows reflect.Value) error {
	appendRow := func(d *jx.Decoder) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		n := rows.Len()
		if n == rows.Cap() {
			rows.Grow(n + 1) // rows are large, and append's gentler growth copies them too often
		}
		rows.SetLen(n + 1)
		return decode(d, rows.Index(n))
	}
	if d.Next() == jx.Array {
		return d.Arr(appendRow)
	}
	return appendRow(d)
}

// keyedByID peeks at whether the next object is empty or starts with a numeric key.
func keyedByID(d *jx.Decoder) bool {
	keyed := true
	_ = d.Capture(func(d *jx.Decoder) error { // a syntax error shows again when the object is read
		members, err := d.ObjIter()
		if err == nil && members.Next() {
			key := members.Key()
			keyed = len(key) > 0 && key[0]-'0' <= 9
		}
		return err
	})
	return keyed
}

// scalarText returns the next value's text without quotes. It is valid until the next read.
func scalarText(d *jx.Decoder) ([]byte, error) {
	if d.Next() == jx.String {
		return d.StrBytes()
	}
	raw, err := d.Raw()
	return bytes.TrimSpace(raw), err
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
