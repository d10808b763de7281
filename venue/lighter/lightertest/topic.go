package lightertest

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/venue/lighter/lightertest/internal/agenda"
)

// A topicKey is a channel with its arguments.
type topicKey struct {
	channel    *channel
	market     *market // nil for "all"
	account    *account
	resolution string
}

// A topic is a key that has subscribers. Each update is encoded once for all of them.
type topic struct {
	topicKey
	name    string // as replies spell it
	sockets []*Socket
	batch   *agenda.Event
	sentAt  time.Time // of the last batch
}

// request spells the key as a request does.
func (k topicKey) request() string {
	parts := []string{k.channel.name}
	for _, arg := range k.channel.args {
		switch {
		case arg == 'A':
			parts = append(parts, strconv.FormatInt(k.account.index, 10))
		case arg == 'R':
			parts = append(parts, k.resolution)
		case k.market == nil:
			parts = append(parts, "all")
		default:
			parts = append(parts, strconv.Itoa(k.market.ID))
		}
	}
	return strings.Join(parts, "/")
}

// reply spells the key as the venue's frames do.
func (k topicKey) reply() string {
	switch k.channel.name {
	case "account_orders":
		return fmt.Sprintf("account_orders:%d", k.market.ID)
	case "account_market":
		return k.request()
	}
	return strings.ReplaceAll(k.request(), "/", ":")
}

// resolve finds the topic that a request names, and checks its token.
func (v *Venue) resolve(req Request) (topicKey, *refusal) {
	parts := strings.Split(req.Name, "/")
	key := topicKey{channel: channels[parts[0]]}
	if key.channel == nil || len(parts) != 1+len(key.channel.args) {
		return topicKey{}, invalid(30005, "Invalid Channel")
	}
	for i, arg := range key.channel.args {
		if what := v.bind(&key, arg, parts[1+i]); what != "" {
			return topicKey{}, invalid(30005, "Invalid Channel:  ("+what+")")
		}
	}
	if key.channel.private && req.Kind == Subscribe {
		if r := v.authorize(req, key.account); r != nil {
			return topicKey{}, r.about(key.reply())
		}
	}
	return key, nil
}

// bind sets one argument of a key, or says which is wrong.
func (v *Venue) bind(key *topicKey, arg rune, text string) (wrong string) {
	id, err := strconv.ParseInt(text, 10, 64)
	switch {
	case arg == 'A':
		key.account = v.accounts[id]
		if err != nil || key.account == nil {
			return "accountId"
		}
	case arg == 'R':
		key.resolution = text
		if resolutions[text] == 0 {
			return "resolution"
		}
	case arg == 'M' || text != "all":
		m := v.markets[int(id)]
		key.market = m
		if err != nil || m == nil || m.Inactive || arg != 'M' && m.Spot != (arg == 'S') {
			return "marketId"
		}
	}
	return ""
}

// change makes a subscribe or an unsubscribe take effect, and answers it unless it is silent.
func (s *Socket) change(kind Kind, key topicKey, silent bool) {
	v := s.v
	var r *refusal
	switch t := s.topics[key]; {
	case kind == Unsubscribe && t == nil:
		r = refuse(Redundant, 30002, "Not Subscribed to : "+key.reply())
	case kind == Unsubscribe:
		s.leave(t)
		if !silent {
			s.send(fmt.Appendf(nil, `{"type": "unsubscribed", "channel": %q}`, t.name))
		}
	case t != nil:
		r = refuse(Redundant, 30003, "Already Subscribed to : "+t.name)
	case exceeds(len(s.topics)+1, v.limits.Subscriptions) || exceeds(v.stats.Subscriptions+1, v.limits.TotalSubscriptions):
		r = errSubscriptions
	default:
		t = s.join(key)
		if !silent {
			s.send(v.frame(view{topic: t, snapshot: true}))
		}
	}
	v.count(r)
	if r != nil && !silent {
		s.sendError(r, "")
	}
}

func (s *Socket) join(key topicKey) *topic {
	v := s.v
	t := v.topics[key]
	if t == nil {
		t = &topic{topicKey: key, name: key.reply(), sentAt: v.Now()}
		v.topics[key] = t
		v.open(key.market)
		switch {
		case key.account != nil:
			key.account.topics = append(key.account.topics, t)
		case key.market != nil:
			key.market.topics = append(key.market.topics, t)
			v.animate(key.market)
		case key.channel.every > 0:
			v.touch(t)
		}
	}
	t.sockets = append(t.sockets, s)
	s.topics[key] = t
	v.stats.Subscriptions++
	return t
}

func (s *Socket) leave(t *topic) {
	v := s.v
	delete(s.topics, t.topicKey)
	s.takeBatch(t)
	v.stats.Subscriptions--
	remove(&t.sockets, s)
	if len(t.sockets) > 0 {
		return
	}
	delete(v.topics, t.topicKey)
	v.agenda.Cancel(t.batch)
	if t.account != nil {
		remove(&t.account.topics, t)
	} else if t.market != nil {
		remove(&t.market.topics, t)
		v.animate(t.market)
	}
}

// touch tells a topic that its subject has changed: it sends an update now, or with its next batch.
func (v *Venue) touch(t *topic) {
	switch {
	case v.cfg.BookBatch > 0 && t.channel.name == "order_book":
		if t.market.bookChanged() {
			for _, s := range t.sockets {
				s.batchBook(t)
			}
		}
	case t.channel.every == 0:
		v.broadcast(t)
	case !t.batch.Pending():
		t.batch = v.agenda.After(t.channel.every, func() {
			v.broadcast(t)
			t.sentAt = v.Now()
		})
	}
}

// touchAllStats tells the topic of all markets of m's kind, if there is one.
func (v *Venue) touchAllStats(m *market) {
	name := "market_stats"
	if m.Spot {
		name = "spot_market_stats"
	}
	if t := v.topics[topicKey{channel: channels[name]}]; t != nil {
		v.touch(t)
	}
}

func (v *Venue) broadcast(t *topic) {
	if frame := v.frame(view{topic: t}); frame != nil {
		for _, s := range t.sockets {
			s.send(frame)
		}
	}
}

// frame encodes a topic's snapshot or its update, which is nil if there is no news. The bytes are
// good until the next frame.
func (v *Venue) frame(w view) []byte {
	e, t := v.out.begin(), w.topic
	w.v, w.encoder = v, e
	e.text("channel", t.name)
	if news := t.channel.write(w); !news && !w.snapshot {
		return nil
	}
	if t.channel.stamped() {
		e.number("timestamp", v.Now().UnixMilli())
	}
	if w.snapshot {
		e.text("type", "subscribed/"+t.channel.name)
	} else {
		e.text("type", "update/"+t.channel.name)
	}
	return e.end()
}

// Subscriptions returns every live subscription, spelled as in a request, with the number of
// sockets that hold it.
func (v *Venue) Subscriptions() map[string]int {
	v.mu.Lock()
	defer v.mu.Unlock()
	live := map[string]int{}
	for key, t := range v.topics {
		live[key.request()] = len(t.sockets)
	}
	return live
}
