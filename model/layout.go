package model

import (
	"encoding/binary"
	"maps"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
)

// Bounds on the keys that a layout remembers, beside those of its fields.
const (
	maxUnknownKeys = 128
	maxKeyLength   = 64
)

// shortKey is how many bytes of a written key fit in two words.
const shortKey = 16

// A layout is what the decoder knows about one struct type: its fields by key, and the order in
// which keys came last time. The venue keeps to one order, so the next key can nearly always be
// guessed, and one comparison then replaces reading it and looking it up. A wrong guess costs only time.
type layout struct {
	start    member // stands before the first key
	byKey    atomic.Pointer[map[string]*member]
	capacity int  // of byKey
	finishes bool // the type is a finisher
}

// A member is one key of an object.
type member struct {
	key          string
	written      string                 // the key with its quotes and colon
	words, masks [2]uint64              // written as little-endian words, and which of their bytes it fills; see [member.opens]
	next         atomic.Pointer[member] // the one that followed it last time

	index  []int   // of its field; nil if the struct has none for it
	inner  *layout // of the struct that the field holds, if any
	kind   fieldKind
	offset uintptr // of a scalar field within the struct
}

// layouts has a *layout for each reflect.Type that Unmarshal has been given. Each has its own for
// the structs within it, so a noun may come in one order over REST and in another on a socket.
var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	l, ok := layouts.Load(t)
	if !ok {
		l, _ = layouts.LoadOrStore(t, buildLayout(t, map[reflect.Type]*layout{}))
	}
	return l.(*layout)
}

// buildLayout returns the layout of the struct that a type is, or holds through pointers, slices and
// maps. It returns nil if there is none.
func buildLayout(t reflect.Type, built map[reflect.Type]*layout) *layout {
	for seen := map[reflect.Type]bool{}; !isObject(t); t = t.Elem() {
		if k := t.Kind(); seen[t] || k != reflect.Pointer && k != reflect.Slice && k != reflect.Map {
			return nil
		}
		seen[t] = true
	}
	if l := built[t]; l != nil { // a struct may hold itself
		return l
	}
	l, byKey := &layout{finishes: reflect.PointerTo(t).Implements(reflect.TypeFor[finisher]())}, map[string]*member{}
	built[t] = l
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" && f.IsExported() {
			m := newMember(key)
			m.index, m.inner = f.Index, buildLayout(f.Type, built)
			m.kind, m.offset = kindAt(t, f.Index)
			byKey[key] = m
		}
	}
	l.capacity = len(byKey) + maxUnknownKeys
	l.byKey.Store(&byKey)
	return l
}

func newMember(key string) *member {
	m := &member{key: key, written: `"` + key + `":`}
	for i, c := range []byte(m.written[:min(len(m.written), shortKey)]) {
		m.words[i/8] |= uint64(c) << (i % 8 * 8)
		m.masks[i/8] |= 0xff << (i % 8 * 8)
	}
	return m
}

// opens reports whether text begins with the member's key. For a short key, two loads are much
// faster than the call that compares strings.
func (m *member) opens(text []byte) bool {
	if n := len(m.written); n > shortKey || len(text) < shortKey {
		return len(text) >= n && string(text[:n]) == m.written
	}
	return (binary.LittleEndian.Uint64(text)&m.masks[0]^m.words[0])|(binary.LittleEndian.Uint64(text[8:])&m.masks[1]^m.words[1]) == 0
}

// find returns the member for a key, and notes that it followed another.
func (l *layout) find(key []byte, previous *member) *member {
	byKey := l.byKey.Load()
	m, plain := (*byKey)[string(key)], plainLength(key) == len(key)
	if m == nil {
		if !plain || len(key) > maxKeyLength || len(*byKey) >= l.capacity {
			return &member{key: string(key[:min(len(key), maxKeyLength)])}
		}
		m = newMember(string(key))
		grown := maps.Clone(*byKey)
		grown[m.key] = m
		l.byKey.CompareAndSwap(byKey, &grown) // if another goroutine came first, a later frame adds the key
	}
	if plain { // a key that needs escapes is not written as m.written has it
		previous.next.Store(m)
	}
	return m
}
