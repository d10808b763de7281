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

func TestASkipCastsDoubtOnWhatWasAcceptedThoughItsOwnAnswerIsLost(t *testing.T) {
	s := New[int](5)
	dropped := s.Take(1, 0)
	s.Answer(dropped, Yes)
	s.Answer(s.Take(1, 0), Silence)
	skip := &s.Guess(1000, 0).Tickets[0]
	s.Executed(skip.Nonce, skip, 0)
	require.Equal(t, Overtaken, dropped.Tickets[0].Fate)
}

func TestALowReadIsBelievedOnceTheNonceAfterTheAcceptedHasBeenRefused(t *testing.T) {
	s := New[int](0)
	s.Answer(s.Take(1, 0), Yes) // and dropped
	s.Answer(s.Take(1, 0), Silence)
	for range 3 { // two skips, then nonce 1
		s.Answer(s.Guess(1000, 0), WrongNonce)
	}
	require.True(t, s.Read(0))
	require.Zero(t, s.Next())
}

func TestALostSkipIsPassedOrAtLastGivenUp(t *testing.T) {
	const millis = 1e12
	s := New[int](0)
	s.Answer(s.Take(1, 0), WrongNonce)
	lost := s.Guess(millis, 0)
	s.Answer(lost, Silence)
	s.Answer(s.Guess(millis, 0), WrongNonce)
	for range 3 {
		s.Read(1)
		s.Answer(s.Take(1, 0), Yes)
		s.SkipAhead(0)
		require.Greater(t, s.Next(), int64(millis))
		require.Equal(t, Lost, lost.Tickets[0].Fate)
		s.Answer(s.Take(1, 0), WrongNonce)
	}
	s.SkipAhead(0)
	require.Equal(t, Overtaken, lost.Tickets[0].Fate)
}
