package nonce

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASkipThatWasBothAppliedAndRefusedIsSoonFollowedByAnother(t *testing.T) {
	s := New[int](0)
	for range 30 { // no stream shows them, so each is a place where the count could stand
		s.Answer(s.Take(1, 0), Yes)
	}
	s.Answer(s.Take(1, 0), WrongNonce)
	var skips []int
	for i := range 6 {
		guess := s.Guess(1000, 0)
		if guess.Tickets[0].Skip {
			skips = append(skips, i)
		}
		s.Answer(guess, WrongNonce)
	}
	require.Equal(t, []int{0, 5}, skips)
}
