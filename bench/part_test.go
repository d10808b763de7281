package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paceline/paceline/bench/internal/report"
)

func TestOnlyTheNamedPartsRunAndAMissIsMeasuredAgain(t *testing.T) {
	b := &bench{Report: new(report.Report), only: selection{"a/missed", "a/broken", "b"}}
	passes := map[string]int{}
	counting := func(polls int) func() error {
		return func() error {
			passes[b.name]++
			b.Add(report.None("work", polls, "polls"))
			return nil
		}
	}
	b.part("a", func() error {
		b.part("other", counting(0))
		b.part("missed", counting(1))
		b.part("broken", func() error { return errors.New("no server") })
		return nil
	})
	b.part("b", counting(0))
	b.part("b-too", counting(0))

	assert.Equal(t, map[string]int{"a/missed": 3, "b": 1}, passes)
	line, _ := b.Verdict()
	assert.Equal(t, "missed: a/missed: work (1 polls, target 0); a/broken: Not measured (no server, target runs)", line)
}
