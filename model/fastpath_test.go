package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// streamed has a field for each noun that comes often.
type streamed struct {
	Ticker    *Ticker       `json:"ticker"`
	Stats     []MarketStats `json:"market_stats"`
	Orders    []Order       `json:"orders"`
	Trades    []Trade       `json:"trades"`
	Positions []Position    `json:"positions"`
}

// frames returns the frames of testdata/frames.jsonl, which have the venue's keys in the venue's order.
func frames(t testing.TB) [][]byte {
	data, err := os.ReadFile("testdata/frames.jsonl")
	require.NoError(t, err)
	return bytes.Split(bytes.TrimSpace(data), []byte("\n"))
}

// decodeTwice decodes on a layout of its own, so that the first time guesses no key and the second
// guesses all. It also returns how often the second left the fast path.
func decodeTwice(data []byte) (first, second streamed, slow int, errs [2]error) {
	d, l := new(decoder), buildLayout(reflect.TypeFor[streamed](), map[reflect.Type]*layout{})
	errs[0] = d.unmarshal(data, reflect.ValueOf(&first).Elem(), l)
	d.slow = 0
	errs[1] = d.unmarshal(data, reflect.ValueOf(&second).Elem(), l)
	return first, second, d.slow, errs
}

func TestTheVenuesFramesStayOnTheFastPath(t *testing.T) {
	require.True(t, slabWorks || reflect.TypeFor[int]().Size() < 8, "package decimal has changed its fields")
	all := frames(t)
	for _, kind := range []string{"orders", "positions", "trade", "market_stats"} {
		paths, _ := filepath.Glob("../../shared/lighter/samples/captured/ws_" + kind + "*.json") // none in a lone checkout
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			all = append(all, data)
		}
	}
	for _, frame := range all {
		_, got, slow, errs := decodeTwice(frame)
		require.NoError(t, errs[1])
		assert.NotZero(t, got)
		assert.Zero(t, slow, "%.40s", frame)
	}
}

// generalLayout is a layout on which every value takes the general path.
func generalLayout(l *layout) *layout {
	if l != nil {
		for _, m := range *l.byKey.Load() {
			m.kind, m.inner = otherField, generalLayout(m.inner)
		}
	}
	return l
}

func FuzzFastPathAgreesWithTheGeneralOne(f *testing.F) {
	for _, frame := range frames(f) {
		f.Add(frame)
		for i := 0; i < len(frame); i += 7 {
			damaged := bytes.Clone(frame)
			damaged[i] = `0-."e\ ,}`[i%9]
			f.Add(damaged)
			f.Add(frame[:i])
		}
	}
	for number := range strings.FieldsSeq(`0 -0 00 0. .5 -.5 - 01 1.50 -1.50 1e2 1.5.5 255 256 -1 12345678 12345678.5 1234567890123456 ` +
		`9223372036854775807 9223372036854775808 -9223372036854775808 9999999999999999999.9999999999999999999 18446744073709551616 0.00000000000000000001`) {
		for _, key := range []string{"position", "market_id", "margin_mode", "symbol", "other"} {
			f.Add(fmt.Appendf(nil, `{"positions":[{%q:%s,"sign":1}]}`, key, number))
			f.Add(fmt.Appendf(nil, `{"positions":[{%q:%q}]}`, key, number))
		}
		f.Add(fmt.Appendf(nil, `{"ticker":{"last_updated_at":%s}}`, number))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want streamed
		general := generalLayout(buildLayout(reflect.TypeFor[streamed](), map[reflect.Type]*layout{}))
		wantErr := new(decoder).unmarshal(data, reflect.ValueOf(&want).Elem(), general)
		first, second, _, errs := decodeTwice(data)
		require.Equal(t, wantErr == nil, errs[0] == nil, "%v; %v", wantErr, errs[0])
		require.Equal(t, wantErr == nil, errs[1] == nil, "%v; %v", wantErr, errs[1])
		if wantErr == nil {
			require.True(t, json.Valid(data))
			require.Equal(t, fmt.Sprint(exact(want)), fmt.Sprint(exact(first)))
			require.Equal(t, first, second)
		}
	})
}

// exact lists a value's fields, with each decimal as its coefficient and exponent.
func exact(v any) (leaves []string) {
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		switch {
		case v.Type() == decimalType:
			leaves = append(leaves, fmt.Sprint(v.MethodByName("Coefficient").Call(nil)[0], "e", v.MethodByName("Exponent").Call(nil)[0]))
		case isObject(v.Type()):
			for _, field := range v.Fields() {
				walk(field)
			}
		case v.Kind() == reflect.Slice:
			for _, row := range v.Seq2() {
				walk(row)
			}
		case v.Kind() == reflect.Pointer && !v.IsNil():
			walk(v.Elem())
		default:
			leaves = append(leaves, fmt.Sprint(v))
		}
	}
	walk(reflect.ValueOf(v))
	return leaves
}

func FuzzSyntaxIsJudgedAsEncodingJSONDoes(f *testing.F) {
	for text := range strings.FieldsSeq(`{} {"a":[1,{"b":null}],"c":"\u00e9\n"} {"a":1,} {,} {"a"1} {"a":01} {"a":"\x"} {"\"":1} {"a":tru} {"a":1}} {"a":-}`) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			require.Equal(t, json.Valid(data), Unmarshal(data, new(struct{})) == nil)
		}
	})
}

func TestUnknownKeysAreRememberedOnlyUpToABound(t *testing.T) {
	l := buildLayout(reflect.TypeFor[Level](), map[reflect.Type]*layout{})
	for i := range 1000 {
		var got Level
		require.NoError(t, new(decoder).unmarshal(fmt.Appendf(nil, `{"key%d":1,"size":"%[1]d"}`, i), reflect.ValueOf(&got).Elem(), l))
		require.EqualValues(t, i, got.Size.IntPart())
	}
	assert.Len(t, *l.byKey.Load(), 2+maxUnknownKeys)
}

func TestTypeThatHoldsItselfDecodesToABoundedDepth(t *testing.T) {
	type node struct {
		N    int   `json:"n"`
		Next *node `json:"next"`
	}
	var got node
	require.NoError(t, Unmarshal([]byte(`{"n":1,"next":{"n":2}}`), &got))
	assert.Equal(t, node{1, &node{N: 2}}, got)
	assert.ErrorContains(t, Unmarshal([]byte(strings.Repeat(`{"next":`, 20_000)), &got), "too deeply")
}
