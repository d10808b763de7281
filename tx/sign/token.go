package sign

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// Token returns a bearer token for the account's private endpoints and channels. The venue takes
// it from eight hours before its deadline until the deadline. Keep it out of logs.
func Token(s Signer, account int64, keyIndex uint8, deadline time.Time) (string, error) {
	err := checkRanges([]field{
		{"AccountIndex", account, 0, maxAccount},
		{"ApiKeyIndex", int64(keyIndex), 0, maxKeyIndex},
		{"Deadline", deadline.Unix(), 1, math.MaxInt64},
	})
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("%d:%d:%d", deadline.Unix(), account, keyIndex)
	var elements []uint64
	for i := 0; i < len(text); i += 8 {
		var padded [8]byte
		copy(padded[:], text[i:])
		elements = append(elements, binary.LittleEndian.Uint64(padded[:]))
	}
	sig, err := s.Sign(Sum(elements...))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s:%x", text, sig[:]), nil
}
