package ws

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

// Kind is what a frame from the venue is for.
type Kind uint8

// The kinds of frame.
const (
	Other        Kind = iota // the greeting, or a type that this package does not know
	Snapshot                 // a channel's first frame, and the only ack of its subscribe
	Update                   // any later frame of a channel
	Unsubscribed             // the ack of an unsubscribe
	ChannelError             // a refused subscribe or unsubscribe; it concerns no transaction
	Throttle                 // a control frame was dropped; the Conn has told the budget and resends it
	TxReply                  // a reply to a transaction, or an error that no other kind explains
	Ping                     // the Conn answers it
	Pong                     // the answer to the Conn's keepalive
	Shutdown                 // the venue is about to close this socket
	Malformed                // not a JSON object, or too large
)

// ErrMalformed marks a frame that could not be decoded.
var ErrMalformed = errors.New("malformed frame")

// Frame is a frame from the venue, with what routing it needs. Its bytes belong to the reader,
// which reuses them once [Config.Handle] returns.
type Frame struct {
	Data []byte
	At   time.Time // when it was read
	Kind Kind
	// Channel is as the venue spelled it, if the frame names one. Compare channels by [Key].
	Channel []byte
	// ID is the id of the transaction that a TxReply answers. The venue leaves it out of some
	// refusals; the Conn has reported such a one to Config.Account, unless that is anonymous.
	ID []byte
	// Err is the [*model.Error] of a frame with an "error" field, or why a frame is Malformed.
	Err error
}

// Parse finds a frame's kind and channel. It reads no more of a channel's frame than it must,
// so such a frame's payload may still prove malformed.
func Parse(data []byte) Frame {
	f := Frame{Data: data}
	refusal, err := f.scan()
	if err == nil && refusal == nil && f.Kind == TxReply && len(f.ID) == 0 { // its id or its error may be elsewhere
		reply, _ := wire.ParseReply(data)
		f.ID = []byte(reply.ID)
		refusal, _ = errors.AsType[*model.Error](reply.Err)
	}
	switch {
	case err != nil && string(bytes.TrimSpace(data)) == "null": // which the venue is known to send
		f.Kind = Other
	case err != nil:
		f.Kind, f.Err = Malformed, fmt.Errorf("%w: %w", ErrMalformed, err)
		if len(f.Channel) == 0 {
			f.Channel = salvageChannel(data)
		}
	case refusal != nil:
		f.Kind, f.Err = kindOfRefusal(refusal, f.ID), refusal
		if f.Kind == ChannelError && len(f.Channel) == 0 {
			f.Channel = channelIn(refusal)
		}
	}
	return f
}

// scan reads fields until it knows where the frame goes.
func (f *Frame) scan() (refusal *model.Error, err error) {
	f.Kind = kindOf(lastType(f.Data))
	if carriesData(f.Kind) {
		f.Channel = firstChannel(f.Data)
		if len(f.Channel) > 0 {
			return nil, nil
		}
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(f.Data)
	fields, err := d.ObjIter()
	for err == nil && (len(f.Channel) == 0 || !carriesData(f.Kind)) && fields.Next() {
		switch string(fields.Key()) {
		case "type":
			var typ []byte
			typ, err = text(d)
			f.Kind = kindOf(typ)
		case "channel":
			f.Channel, err = text(d)
		case "id":
			f.ID, err = text(d)
		case "error":
			refusal, err = decodeRefusal(d)
		default:
			err = d.Skip()
		}
	}
	if err != nil {
		return nil, err
	}
	return refusal, fields.Err()
}

func carriesData(k Kind) bool { return k == Snapshot || k == Update }

// lastType returns the frame's type if that is its last field, where the venue puts it.
func lastType(data []byte) []byte {
	rest, closed := bytes.CutSuffix(data, []byte(`"}`))
	start := bytes.LastIndexByte(rest, '"') + 1
	if !closed || !bytes.HasSuffix(rest[:start], []byte(`,"type":"`)) || bytes.IndexByte(rest[start:], '\\') >= 0 {
		return nil
	}
	return rest[start:]
}

// Timestamp returns when the venue sent a channel's frame, by the venue's clock. It is the zero time
// unless the frame says so just before its type, where the venue puts it.
func (f Frame) Timestamp() time.Time {
	const key, typeKey, maxDigits = `,"timestamp":`, `,"type":"`, 18
	typ := lastType(f.Data)
	if typ == nil {
		return time.Time{}
	}
	rest := f.Data[:len(f.Data)-len(typeKey)-len(typ)-len(`"}`)]
	var stamp int64
	for n, unit := 0, int64(1); n < maxDigits && len(rest) > 0 && rest[len(rest)-1]-'0' <= 9; n, unit = n+1, unit*10 {
		stamp, rest = stamp+unit*int64(rest[len(rest)-1]-'0'), rest[:len(rest)-1]
	}
	if !bytes.HasSuffix(rest, []byte(key)) {
		return time.Time{}
	}
	return model.UnixTime(stamp)
}

// firstChannel returns the frame's channel if that is its first field, where the venue puts it.
func firstChannel(data []byte) []byte {
	const opening = `{"channel":"`
	if len(data) < len(opening) || string(data[:len(opening)]) != opening {
		return nil
	}
	for i, c := range data[len(opening):] {
		if c == '"' {
			return data[len(opening):][:i]
		}
		if c < ' ' || c == '\\' {
			break
		}
	}
	return nil
}

// salvageChannel looks for a channel's name in what is not valid JSON.
func salvageChannel(data []byte) []byte {
	_, rest, _ := bytes.Cut(data, []byte(`"channel":"`))
	if name, _, whole := bytes.Cut(rest, []byte(`"`)); whole {
		return name
	}
	return nil
}

// text reads a string, or any other value as it is written.
func text(d *jx.Decoder) ([]byte, error) {
	switch d.Next() {
	case jx.String:
		return d.StrBytes()
	case jx.Null:
		return nil, d.Null()
	}
	return d.Raw()
}

func decodeRefusal(d *jx.Decoder) (refusal *model.Error, err error) {
	raw, err := d.Raw()
	if err == nil {
		err = json.Unmarshal(raw, &refusal)
	}
	if refusal != nil {
		refusal.Message = wire.Redact(refusal.Message)
	}
	return refusal, err
}

func kindOf(typ []byte) Kind {
	verb, _, _ := bytes.Cut(typ, []byte("/"))
	switch string(verb) {
	case "update":
		return Update
	case "subscribed":
		return Snapshot
	case "unsubscribed":
		return Unsubscribed
	case "jsonapi", "error":
		return TxReply
	case "ping":
		return Ping
	case "pong":
		return Pong
	case "shutdown":
		return Shutdown
	}
	return Other
}

func kindOfRefusal(e *model.Error, id []byte) Kind {
	if len(id) > 0 {
		return TxReply
	}
	switch e.Code {
	case consts.CodeTooManyFrames, consts.CodeTooManyInFlight:
		return Throttle
	case consts.CodeNotSubscribed, consts.CodeAlreadySubscribed, consts.CodeBadChannel, consts.CodeBadToken,
		consts.CodeTooManySubscriptions, consts.CodeTooManyAccounts, consts.CodeBadAccountType,
		consts.CodeFetchFailed, consts.CodeConnectFailed, consts.CodeSubscribeFailed:
		return ChannelError
	case consts.CodeBadParam:
		if strings.Contains(e.Message, "auth") { // transactions carry no token
			return ChannelError
		}
	}
	return TxReply
}

// channelIn returns the channel that ends a refusal's message, for the codes that name one.
func channelIn(e *model.Error) []byte {
	switch e.Code {
	case consts.CodeNotSubscribed, consts.CodeAlreadySubscribed, consts.CodeBadParam, consts.CodeBadToken:
		if i := strings.LastIndex(e.Message, ": "); i >= 0 {
			if name := strings.TrimSpace(e.Message[i+1:]); !strings.Contains(name, " ") {
				return []byte(name)
			}
		}
	}
	return nil
}

// Key returns the one spelling that a channel's requests and replies share. Replies on
// account_orders leave the account out, so two accounts' orders in a market have the same key and
// need separate sockets.
func Key(channel string) string {
	key := strings.ReplaceAll(channel, "/", ":")
	if strings.HasPrefix(key, "account_orders:") && strings.Count(key, ":") == 2 {
		return key[:strings.LastIndexByte(key, ':')]
	}
	return key
}
