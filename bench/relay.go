package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/gorilla/websocket"
)

// relay is the least that stands between clients and a venue: a reverse proxy for HTTP, and for
// each socket a copy of the frames both ways.
type relay struct {
	upstream *url.URL
	proxy    *httputil.ReverseProxy
	watch    func(client *socket, frame []byte) (forward bool) // if set, sees each of a client's frames first
}

func newRelay(upstream string) (*relay, error) {
	u, err := url.Parse(upstream)
	if err != nil {
		return nil, err
	}
	return &relay{upstream: u, proxy: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(u) },
		Transport: keepAliveTransport(),
	}}, nil
}

// serveRelay serves until the process is killed.
func serveRelay(addr, upstream string) error {
	r, err := newRelay(upstream)
	if err != nil {
		return err
	}
	return http.ListenAndServe(addr, r)
}

// keepAliveTransport keeps every connection. The default keeps two, and redials under load.
func keepAliveTransport() *http.Transport { return &http.Transport{MaxIdleConnsPerHost: 256} }

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !websocket.IsWebSocketUpgrade(request) {
		r.proxy.ServeHTTP(w, request)
		return
	}
	venue, err := dialSocket(request.Context(), r.upstream.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer venue.Close()
	client, err := acceptSocket(w, request)
	if err != nil {
		return
	}
	go func() { // it ends when the venue's socket is closed
		defer client.Close()
		venue.each(client.write)
	}()
	client.each(func(frame []byte) error {
		if r.watch != nil && !r.watch(client, frame) {
			return nil
		}
		return venue.write(frame)
	})
}
