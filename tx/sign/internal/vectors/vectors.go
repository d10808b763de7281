// Package vectors gives tests their inputs: the values that the venue's own signer computed, and
// seeded random ones to compare with math/big.
package vectors

import (
	"embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
)

//go:embed testdata/*.json
var files embed.FS

// Load decodes one list or value of a file, and fails the test if that is missing or empty.
func Load[T any](t testing.TB, file, key string) (v T) {
	t.Helper()
	data, err := files.ReadFile("testdata/" + file + ".json")
	if err != nil {
		t.Fatal(err)
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(members[key], &v); err != nil || string(members[key]) == "[]" {
		t.Fatalf("%s has no usable %s: %v", file, key, err)
	}
	return v
}

// Word is an integer written as a decimal string.
type Word uint64

// UnmarshalText implements encoding.TextUnmarshaler.
func (w *Word) UnmarshalText(text []byte) error {
	v, err := strconv.ParseUint(string(text), 10, 64)
	*w = Word(v)
	return err
}

// Words returns the list as plain integers.
func Words(list []Word) []uint64 {
	plain := make([]uint64, len(list))
	for i, w := range list {
		plain[i] = uint64(w)
	}
	return plain
}

// Hex is 40 bytes written in hex.
type Hex [40]byte

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hex) UnmarshalText(text []byte) error {
	if len(text) != 2*len(h) {
		return fmt.Errorf("%q is not 40 bytes", text)
	}
	_, err := hex.Decode(h[:], text)
	return err
}
