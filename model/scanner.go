package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/go-faster/jx"
)

const maxDepth = 1000 // of the objects and lists that are decoded; jx has its own for those that are skipped

// scanner is a position in JSON text. It reads punctuation and strings without escapes itself, and
// hands the rest to jx, which cannot say where it is and so cannot be the position.
type scanner struct {
	data  []byte
	at    int
	depth int
	json  jx.Decoder
}

// peek moves past white space, and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// accept moves past c if it comes next.
func (s *scanner) accept(c byte) bool {
	s.peek()
	return s.skipByte(c)
}

// skipByte is accept for a byte with no white space before it.
func (s *scanner) skipByte(c byte) bool {
	if s.at >= len(s.data) || s.data[s.at] != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(c byte) error {
	if s.accept(c) {
		return nil
	}
	return fmt.Errorf("want %q at byte %d, found %.10q", c, s.at, s.data[s.at:])
}

// raw returns the next value as it is written, having checked its syntax.
func (s *scanner) raw() ([]byte, error) {
	s.peek()
	s.json.ResetBytes(s.data[s.at:])
	raw, err := s.json.Raw()
	s.at += len(raw)
	return raw, err
}

// text returns the content of the string that comes next.
func (s *scanner) text() ([]byte, error) {
	if err := s.expect('"'); err != nil {
		return nil, err
	}
	start := s.at
	end := start + plainLength(s.data[start:])
	if end < len(s.data) && s.data[end] == '"' {
		s.at = end + 1
		return s.data[start:end], nil
	}
	for ; end < len(s.data) && s.data[end] != '"'; end++ {
		if s.data[end] == '\\' {
			end++
		}
	}
	s.at = min(end+1, len(s.data))
	s.json.ResetBytes(s.data[start-1 : s.at])
	return s.json.StrAppend(make([]byte, 0, s.at-start))
}

// plainLength returns how many bytes come before the first quote, backslash or control character.
func plainLength(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// Flipping bit 1 puts the quote just above the control characters, so one subtraction finds both.
		w := binary.LittleEndian.Uint64(text[n:])
		if found := ((w ^ 2*ones - 0x21*ones) | (w ^ '\\'*ones - ones)) &^ w & highs; found != 0 {
			return n + bits.TrailingZeros64(found)>>3
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// enter counts one more level of nesting. The caller lowers depth again when it leaves.
func (s *scanner) enter() error {
	s.depth++
	if s.depth > maxDepth {
		return errors.New("the JSON is nested too deeply")
	}
	return nil
}

// more moves to the next item of an object or a list, and reports false once it has moved past the
// closing bracket. Before is what precedes the item: the opening bracket, or a comma.
func (s *scanner) more(before, closing byte) (bool, error) {
	if before == ',' && s.accept(closing) {
		return false, nil
	}
	if err := s.expect(before); err != nil {
		return false, err
	}
	return before == ',' || !s.accept(closing), nil
}

// key reads an object's next key, with its colon.
func (s *scanner) key() ([]byte, error) {
	key, err := s.text()
	if err != nil {
		return nil, err
	}
	return key, s.expect(':')
}

// each calls read at every item of an object or a list.
func (s *scanner) each(opening, closing byte, read func() error) error {
	err := s.enter()
	for before, more := opening, true; err == nil && more; before = ',' {
		if more, err = s.more(before, closing); more {
			err = read()
		}
	}
	s.depth--
	return err
}

// members calls read at every value of an object.
func (s *scanner) members(read func(key []byte) error) error {
	return s.each('{', '}', func() error {
		key, err := s.key()
		if err != nil {
			return err
		}
		return read(key)
	})
}
