package ratelimit

import "maps"

// prunedMap is a map whose dead entries are dropped each time it has doubled, which costs a constant
// time for each entry added. The zero value is empty.
type prunedMap[V any] struct {
	byKey   map[string]V
	pruneAt int
}

// prune must be called before an entry is added.
func (m *prunedMap[V]) prune(dead func(key string, value V) bool) {
	if m.byKey == nil {
		m.byKey = map[string]V{}
	}
	if len(m.byKey) >= m.pruneAt {
		maps.DeleteFunc(m.byKey, dead)
		m.pruneAt = 2*len(m.byKey) + 8
	}
}
