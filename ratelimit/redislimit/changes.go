package redislimit

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/ratelimit"
)

//go:embed changes.lua
var changesSource string

var changesScript = redis.NewScript(changesSource)

// changes is how a process learns of the quotas and resets of others. Its lock comes before any
// pool's, and is also needed to write the Store's quotas.
type changes struct {
	sync.Mutex
	followers map[limitID][]ratelimit.Limit
	cursor    string // the last reset that was read
}

// sharedQuota is the latest quota that an operator has set for a limit.
type sharedQuota struct {
	quota   ratelimit.Quota // zero if it has been withdrawn
	text    string
	version string
}

// withdrawn is the text of the zero Quota.
const withdrawn = `""`

// Follow applies every process's [Store.Reset] and [Store.SetQuota] to these limits of this one.
// Without it they change only the shared count, and a limiter here still holds to its own.
func (s *Store) Follow(limits ...ratelimit.Limit) {
	c := &s.changes
	c.Lock()
	defer c.Unlock()
	for _, l := range limits {
		id := limitOf(l.Spec().Kind, l.Name())
		if slices.Contains(c.followers[id], l) {
			continue
		}
		c.followers[id] = append(c.followers[id], l)
		if q, set := s.quotas[id]; set {
			_ = l.Impose(q.quota) // a limiter in another unit keeps its quota
		}
	}
}

// newQuota is a quota to set.
type newQuota struct {
	limitID
	text string
}

// readChanges sets any new quotas, and fetches and applies what others have changed. It also puts
// back the quotas that the server has lost.
func (s *Store) readChanges(ctx context.Context, set ...newQuota) error {
	c := &s.changes
	c.Lock()
	defer c.Unlock()
	s.mu.Lock()
	args := []any{c.cursor, s.process, s.answered, s.peers, s.restored()}
	s.mu.Unlock()
	for id, q := range s.quotas {
		args = append(args, id.field(), q.text, q.version, false)
	}
	for _, q := range set {
		args = append(args, q.field(), q.text, 0, true)
	}
	keys := []string{"quotas", "versions", "resets", "paused", "hold", "process:" + s.process, "processes", "restored"}
	for i := range keys {
		keys[i] = s.prefix + keys[i]
	}
	cmd, err := s.client.eval(ctx, changesScript, keys, args...)
	if err != nil {
		return err
	}
	answer, _ := cmd.Slice()
	if len(answer) != 5 {
		return errors.New("redis: the script's answer has the wrong size")
	}
	c.cursor, _ = answer[0].(string)
	s.mu.Lock()
	s.peers, _ = answer[4].(int64)
	s.mu.Unlock()
	for _, reset := range rows(answer[2]) {
		s.applyReset(reset)
	}
	s.applyPauses(rows(answer[3]))
	s.applyQuotas(rows(answer[1]))
	return nil
}

// rows returns a script's list of lists of strings.
func rows(list any) (all [][]string) {
	items, _ := list.([]any)
	for _, item := range items {
		row, _ := redis.NewCmdResult(item, nil).StringSlice()
		all = append(all, row)
	}
	return all
}

func (s *Store) applyQuotas(stored [][]string) {
	quotas := map[limitID]sharedQuota{}
	maps.Copy(quotas, s.quotas)
	for _, row := range stored {
		id, q := parseField(row[0]), sharedQuota{text: row[1], version: row[2]}
		if q.text != withdrawn && (json.Unmarshal([]byte(q.text), &q.quota) != nil || ratelimit.Spec{Kind: id.kind, Quota: q.quota}.Validate() != nil) {
			continue
		}
		if q.quota != quotas[id].quota {
			for _, l := range s.changes.followers[id] {
				_ = l.Impose(q.quota) // as in Follow
			}
		}
		quotas[id] = q
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quotas = quotas
}

func (s *Store) applyPauses(stored [][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	maps.DeleteFunc(s.paused, func(_ limitID, until instant) bool { return until <= now })
	for _, row := range stored {
		id := parseField(row[0])
		s.paused[id] = max(s.paused[id], now+duration(parseFigure(row[1])))
	}
}

// applyReset resets the followers, and remembers the reset for as long as what it forgave would have
// counted. Older releases name only the limit and the key.
func (s *Store) applyReset(entry []string) {
	values := map[string]string{}
	for pair := range slices.Chunk(entry, 2) {
		values[pair[0]] = pair[1]
	}
	id := parseField(values["limit"])
	for _, l := range s.changes.followers[id] {
		l.Reset(values["key"])
	}
	t := terms{slotID: slotID{id, escape(values["key"])}, algorithm: algorithmOf(id.kind)}
	if json.Unmarshal([]byte(values["quota"]), &t.quota) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.slots[t.slotID]
	if sl == nil {
		t.override = values["override"] == "1"
		sl = s.slot(t)
	}
	sl.reset = max(sl.reset, parseFigure(values["at"]))
	if sl.seen.at < sl.reset {
		sl.seen = serverState{}
	}
	sl.keepUntil(s.now() + duration(parseFigure(values["lasts"])))
}

func parseFigure(text string) float64 {
	f, _ := strconv.ParseFloat(text, 64) // zero is harmless
	return f
}
