package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/conns"
	"github.com/paceline/paceline/cmd/gateway/internal/keyqueue"
	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

const (
	smallBody  = 4 << 10  // up to this, a body is not counted apart from its connection
	bodyCopies = 3        // the bytes as read, the parsed form, and the copy that is sent
	maxReceipt = 16 << 10 // the reply to a full batch has about 4 KiB

	// timeToLeave is how long past TxWait an order whose client has gone may take to be written.
	timeToLeave = 250 * time.Millisecond
)

// call is one REST request on its way through.
type call struct {
	caller
	client   *client
	endpoint consts.Endpoint
	permit   budget.Permit
	token    wire.Token
	send     *outgoing // nil for a read
}

type callKey struct{}

// callOf returns nil for a request of the gateway's own.
func callOf(r *http.Request) *call {
	c, _ := r.Context().Value(callKey{}).(*call)
	return c
}

func (p *Proxy) serveREST(w http.ResponseWriter, r *http.Request, v caller) {
	c := &call{caller: v, endpoint: consts.EndpointAt(r.URL.Path)}
	defer c.permit.Rollback() // unless the transport has ended it
	r = r.WithContext(budget.WithPermit(context.WithValue(r.Context(), callKey{}, c), &c.permit))
	body := &heldBody{ReadCloser: r.Body, conn: v.conn}
	defer body.release()
	form, err := p.readForm(w, r, body)
	v.conn.SetIdle(false) // only now, so that slow uploads cannot fill the table
	c.token = wire.ParseToken(wire.TokenIn(r.Header, form))
	switch {
	case err != nil:
		p.refuse(w, nil, err)
	case c.endpoint.Sends():
		p.serveSend(w, r, form)
	case c.endpoint != consts.NextNonce && p.conns.Crowded(): // a cancel needs a connection, and perhaps a nonce
		p.refuse(w, &p.tokenClient(v, c.token).Reads, ratelimit.ErrQueueFull)
	default:
		c.client = p.tokenClient(v, c.token)
		p.reads.ServeHTTP(w, r)
	}
}

// heldBody counts a body towards its connection's memory as it arrives, since its size may be unstated.
type heldBody struct {
	io.ReadCloser
	conn       *conns.Conn
	read, held int
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += n
	if b.read > smallBody {
		b.conn.Hold(bodyCopies*b.read - b.held)
		b.held = bodyCopies * b.read
	}
	return n, err
}

func (b *heldBody) release() {
	if b.held > 0 {
		b.conn.Hold(-b.held)
	}
}

// readForm returns the fields of the body and the query, and leaves the body to be sent whole.
// Having it in memory keeps a slow upload from holding a permit, and lets net/http notice a client
// that leaves.
func (p *Proxy) readForm(w http.ResponseWriter, r *http.Request, from io.ReadCloser) (url.Values, error) {
	if r.ContentLength == 0 {
		return r.URL.Query(), nil
	}
	limit := int64(p.config.Load().MaxBody)
	body, err := io.ReadAll(http.MaxBytesReader(w, from, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errLargeBody
	} else if err != nil {
		return nil, errBody
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	parsed := http.Request{Method: r.Method, URL: r.URL, Header: r.Header, Body: io.NopCloser(bytes.NewReader(body))}
	_ = parsed.ParseMultipartForm(limit) // it reads either kind of form, and the venue judges what is neither
	return parsed.Form, nil
}

func (p *Proxy) serveRead(w http.ResponseWriter, r *http.Request) {
	c := callOf(r)
	var err error
	c.permit, err = p.admitRead(r.Context(), c, r.URL.RawQuery)
	if err != nil {
		p.refuse(w, &c.client.Reads, err)
		return
	}
	c.client.Reads.pass()
	if c.endpoint == consts.NextNonce {
		if index, err := strconv.ParseUint(r.URL.Query().Get("account_index"), 10, 63); err == nil {
			p.accounts.SawAccount(model.AccountIndex(index))
		}
	}
	if err := p.forward(r.Context(), w, r, c); err != nil {
		p.refuse(w, nil, err)
	}
}

func (p *Proxy) serveSend(w http.ResponseWriter, r *http.Request, form url.Values) {
	c := callOf(r)
	send, err := request.ParseForm(c.endpoint, form)
	if r.Method != http.MethodPost {
		err = errMethod
	}
	if err != nil {
		p.refuse(w, &p.client(c.clientName(nil)).Sends, err)
		return
	}
	p.accounts.SawToken(c.token)
	out := p.join(c.caller, send, keyqueue.REST)
	c.client, c.send = out.client, out
	ctx, done := outlast(r.Context(), out)
	defer done()
	if !out.admitted {
		err = p.admitSend(ctx, r.Context(), out)
	}
	c.permit = out.permit
	if err != nil {
		p.refuse(w, &c.client.Sends, explainSend(&send, err))
		return
	}
	c.client.Sends.pass()
	defer out.Sent() // so that the sends behind it go on, whatever happens
	trace := httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { out.Sent() },
		// The next send does not wait for this one's dial, any more than it would directly.
		DNSStart:     func(httptrace.DNSStartInfo) { out.Sent() },
		ConnectStart: func(_, _ string) { out.Sent() },
	}
	if err = p.forward(httptrace.WithClientTrace(ctx, &trace), w, r, c); errors.Is(err, model.ErrNotSent) {
		out.Fail(err)
	}
	if err != nil {
		p.refuse(w, nil, explainSend(&send, err))
	}
}

// outlast returns the context of a REST send. A bot that is exiting may not wait for its answers, and
// a cancel may need the nonces of the orders ahead of it. So a client that goes withdraws no cancel,
// and an order only once that is late.
func outlast(client context.Context, out *outgoing) (_ context.Context, done func()) {
	ctx, withdraw := context.WithCancel(context.WithoutCancel(client))
	if out.Cancels() {
		return ctx, withdraw
	}
	stop := context.AfterFunc(client, func() { time.AfterFunc(time.Until(out.Deadline)+timeToLeave, withdraw) })
	return ctx, func() {
		stop()
		withdraw()
	}
}

// learn takes what the gateway needs from the venue's reply, and leaves it to be passed on whole.
func (p *Proxy) learn(c *call, reply *http.Response) {
	failure := wire.PeekError(reply)
	switch {
	case c.send != nil:
		p.accounts.Answered(&c.send.charge, peekReceipt(reply), failure)
		c.send.Answered()
	case !c.token.Live():
	case errors.Is(failure, model.ErrBadToken):
		p.accounts.TokenRefused(c.token, c.endpoint)
	case c.endpoint == changeTier:
		p.accounts.TierChanged(c.token)
	}
}

func peekReceipt(reply *http.Response) (receipt model.Receipt) {
	start, _ := io.ReadAll(io.LimitReader(reply.Body, maxReceipt)) // a failure shows again in the rest
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), reply.Body), reply.Body}
	_ = model.Unmarshal(start, &receipt) // what cannot be read teaches nothing
	return receipt
}
