package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// A rule is one thing that the soak checks. It starts with the promise or subject that it belongs to.
type rule string

// A topic is a set of kinds of event.
type topic uint8

const (
	faults     topic = 1 << iota // what the weather did, and the client's own log
	sends                        // transactions and nonce reads as they arrived, and calls to get out
	reads                        // the trader's other reads
	streams                      // dials, and frames about the account's channels
	heartbeats                   // the dead man's switch
	traffic                      // every other request
)

// clues selects the events to print with a failure: all about one request, and the topics since a time.
type clues struct {
	about  *request
	topics topic
	since  time.Time
}

type entry struct {
	at     time.Time
	topic  topic
	about  []*request
	format string
	args   []any // formatted only if they are printed, so they must not change
}

func (e entry) String() string { return clock(e.at) + " " + fmt.Sprintf(e.format, e.args...) }

// journal keeps a run's recent events, and reports its failures.
type journal struct {
	t     *testing.T
	seed  uint64
	total *tally
	trace bool

	mu      sync.Mutex
	entries []entry
	broken  map[rule]bool
}

func newJournal(t *testing.T, seed uint64, total *tally) *journal {
	return &journal{t: t, seed: seed, total: total, trace: os.Getenv("SOAK_TRACE") != "", broken: map[rule]bool{}}
}

// note records an event of a topic.
func (j *journal) note(t topic, format string, args ...any) { j.noteAbout(nil, t, format, args...) }

// noteAbout records an event that concerns some requests.
func (j *journal) noteAbout(about []*request, t topic, format string, args ...any) {
	e := entry{time.Now(), t, about, format, args}
	if j.trace {
		fmt.Fprintln(j.t.Output(), e)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, e)
}

// Write takes in a line of the client's log.
func (j *journal) Write(line []byte) (int, error) {
	j.note(faults, "client: %s", strings.TrimSpace(string(line)))
	return len(line), nil
}

// forget drops the events so far.
func (j *journal) forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = nil
}

// fail reports a failure that needs no events to explain it.
func (j *journal) fail(r rule, format string, args ...any) { j.failWith(r, clues{}, format, args...) }

// failWith reports a run's first breach of each rule, as the rest tend to follow from it.
func (j *journal) failWith(r rule, c clues, format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken[r] {
		return
	}
	j.broken[r] = true
	j.total.failed(r, j.seed)
	j.t.Errorf("%s\n%s %s%s", r, clock(time.Now()), fmt.Sprintf(format, args...), j.excerpt(c))
	j.save()
}

// save writes all of the round's events so far to a file, which go test keeps if it is given -artifacts.
func (j *journal) save() {
	var text []byte
	for _, e := range j.entries {
		text = fmt.Appendln(text, e)
	}
	assert.NoError(j.t, os.WriteFile(filepath.Join(j.t.ArtifactDir(), "events.txt"), text, 0o600))
}

// excerpt lists the events that the clues select. Those about the request are starred, and of a
// long list of the others only both ends are kept.
func (j *journal) excerpt(c clues) string {
	const ends = 14
	starred := func(e entry) bool { return c.about != nil && slices.Contains(e.about, c.about) }
	chosen := slices.DeleteFunc(slices.Clone(j.entries), func(e entry) bool {
		return !starred(e) && (e.topic&c.topics == 0 || e.at.Before(c.since))
	})
	var text strings.Builder
	others, stars := 0, 0
	for i, e := range chosen {
		switch last := i >= len(chosen)-ends; {
		case starred(e):
			if stars++; stars <= ends || last || e.at.After(c.since) && stars <= 3*ends {
				fmt.Fprint(&text, "\n  * ", e)
			}
		case last || others < ends:
			others++
			fmt.Fprint(&text, "\n    ", e)
		case others == ends:
			others++
			text.WriteString("\n    (from here, only starred and last events)")
		}
	}
	return text.String()
}

func clock(at time.Time) string { return at.UTC().Format("15:04:05.000") }

// arrival prints a request as the venue saw it.
type arrival sim.Arrival

func (a arrival) String() string {
	text := fmt.Sprint(a.Kind, " ", a.Name)
	if a.Query != "" {
		text += "?" + a.Query
	}
	if a.Socket != 0 {
		text += fmt.Sprint(" on socket ", a.Socket)
	}
	for _, tx := range a.Txs {
		text += fmt.Sprint(" ", transaction(tx))
	}
	if a.Fault != (sim.Fault{}) {
		text += ", FAULT" + setFields(a.Fault)
	}
	if a.Refused != "" && a.Refused != sim.Hook {
		text += fmt.Sprintf(", REFUSED for %s (%d)", a.Refused, a.Code)
	}
	return text
}

type transaction sim.Tx

func (tx transaction) String() string {
	what := fmt.Sprint("type ", tx.Type)
	switch {
	case tx.Type == sim.TxCreate || tx.Type == sim.TxGroup:
		what = fmt.Sprintf("place #%d as %d", tx.Size, tx.Order)
	case tx.Type == sim.TxModify:
		what = fmt.Sprintf("modify #%d of %d", tx.Size, tx.Order)
	case tx.Type == sim.TxCancel:
		what = fmt.Sprint("cancel ", tx.Order)
	case isHeartbeat(sim.Tx(tx)):
		what = "heartbeat"
	case tx.Type == sim.TxCancelAll && tx.OneMarket:
		what = fmt.Sprint("cancel-all of market ", tx.Market)
	case tx.Type == sim.TxCancelAll:
		what = "cancel-all"
	}
	return fmt.Sprintf("[%s, key %d, nonce %d, %.6s]", what, tx.Key, tx.Nonce, tx.Hash)
}

// setFields prints the fields that are not zero.
func setFields[T sim.Fault | sim.Readings](value T) (text string) {
	for field, v := range reflect.ValueOf(value).Fields() {
		if v.Kind() == reflect.Bool && v.Bool() {
			text += " " + field.Name
		} else if v.Kind() != reflect.String && !v.IsZero() {
			text += fmt.Sprintf(" %s:%v", field.Name, v)
		}
	}
	return text
}
