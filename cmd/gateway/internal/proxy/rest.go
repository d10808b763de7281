package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/lanes"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// call is one REST request on its way through.
type call struct {
	client   *client
	endpoint consts.Endpoint
	permit   budget.Permit
	token    wire.Token
	ticket   *lanes.Ticket // of a send
}

type callKey struct{}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

func (p *Proxy) serveREST(w http.ResponseWriter, r *http.Request, v visitor) {
	c := &call{endpoint: consts.EndpointAt(r.URL.Path)}
	defer c.permit.Rollback() // unless the transport has ended it
	r = r.WithContext(budget.WithPermit(context.WithValue(r.Context(), callKey{}, c), &c.permit))
	form, err := p.readForm(w, r)
	c.token = wire.ParseToken(cmp.Or(r.Header.Get("Authorization"), form.Get("auth")))
	switch {
	case err != nil:
		p.refuse(w, nil, err)
	case c.endpoint.Sends():
		p.serveSend(w, r, v, form)
	default:
		c.client = p.clients.get(v.clientName(keyOf(&c.token)))
		p.reads.ServeHTTP(w, r)
	}
}

// readForm returns the fields of the body and the query, and leaves the body to be sent whole.
// Having it in memory keeps a slow upload from holding a permit, and lets net/http notice a client
// that leaves.
func (p *Proxy) readForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	if r.ContentLength == 0 {
		return r.URL.Query(), nil
	}
	limit := int64(p.config.Load().MaxBody)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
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
	ctx, done := p.waiting(r.Context())
	var err error
	c.permit, err = p.admitRead(ctx, c.client, c.token, c.endpoint, r.URL.RawQuery)
	done()
	if err != nil {
		p.refuse(w, &c.client.reads, err)
		return
	}
	c.client.reads.pass()
	p.upstream.ServeHTTP(w, r)
}

func (p *Proxy) serveSend(w http.ResponseWriter, r *http.Request, v visitor, form url.Values) {
	c := callOf(r)
	send, err := wire.ParseForm(c.endpoint, form)
	if r.Method != http.MethodPost {
		err = errMethod
	}
	if err != nil {
		p.refuse(w, &p.clients.get(v.clientName(nil)).sends, err)
		return
	}
	p.accounts.Notice(c.token)
	c.client, c.ticket = p.clients.get(v.clientName(&send.Key)), p.lanes.Join(send, lanes.HTTP)
	var admitted bool
	if c.permit, admitted = p.trySend(r.Context(), c.client, send, c.ticket); !admitted {
		c.permit, err = p.admitSend(r.Context(), time.Now().Add(p.config.Load().TxWait), c.client, send, c.ticket)
	}
	if err != nil {
		p.refuse(w, &c.client.sends, err)
		return
	}
	c.client.sends.pass()
	c.ticket.Left()
	p.forwardSend(w, r, c.ticket)
}

// forwardSend heeds a client that leaves only while its send can still be held back. After that, the
// answer is needed to tell when the key's next send cannot overtake it, until the answer is given up.
func (p *Proxy) forwardSend(w http.ResponseWriter, r *http.Request, ticket *lanes.Ticket) {
	defer ticket.Answered()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	unwatch := context.AfterFunc(r.Context(), cancel)
	defer time.AfterFunc(p.budget.AnswerTimeout(), func() {
		ticket.Answered()
		context.AfterFunc(r.Context(), cancel)
	}).Stop()
	p.upstream.ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { unwatch() }})))
}

func (p *Proxy) newUpstream(target *url.URL) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			out := r.Out
			out.URL.Scheme, out.URL.Host, out.URL.User, out.Host = target.Scheme, target.Host, nil, ""
			out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range withheld {
				delete(out.Header, name)
			}
		},
		// Each call brings the permit of its own account, so whose transport this is does not matter.
		Transport: p.budget.Anonymous().Transport(methodCheck{p.transport}),
		ModifyResponse: func(reply *http.Response) error {
			switch c := callOf(reply.Request); {
			case c.ticket != nil:
				c.ticket.Answered()
			case c.token.Text == "":
			case errors.Is(budget.PeekError(reply), model.ErrBadToken):
				p.accounts.TurnedDown(c.token, c.endpoint)
			case c.endpoint == changeTier:
				p.accounts.Recheck(c.token)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if c := callOf(r); c.ticket != nil && errors.Is(err, model.ErrNotSent) {
				c.ticket.Fail(err)
			}
			p.refuse(w, nil, err)
		},
		BufferPool: new(buffers),
		ErrorLog:   stdlog.New(p.noisy, "", 0),
	}
}

// withheld are the headers that are not forwarded.
var withheld = [...]string{
	"Accept-Encoding",       // the transport then unpacks replies, so that the budget can read a refusal
	"Connection", "Upgrade", // a tunnel would not be paced
	"Origin", "Referer", // they name the gateway, perhaps with its secret
	"Idempotency-Key", "X-Idempotency-Key", // net/http would repeat a send that has one
	"Expect", // the body is here already
}

// buffers saves each reply the allocation of its copy buffer.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
