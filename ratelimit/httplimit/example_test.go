package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
)

// A server allows each address 100 requests a minute, and a client learns that from its first reply.
func Example() {
	perAddress, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerMinute(100)))
	if err != nil {
		panic(err)
	}
	server := httptest.NewServer(httplimit.Middleware(perAddress, httplimit.Options{})(http.NotFoundHandler()))
	defer server.Close()

	learned, err := ratelimit.Compose(httplimit.NewLearner(httplimit.Headers{}))
	if err != nil {
		panic(err)
	}
	transport, err := httplimit.NewTransport(httplimit.TransportConfig{Gate: learned})
	if err != nil {
		panic(err)
	}
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(learned.Remaining(), "left of", learned.Limits()[0].Spec().Quota)
	// Output: 99 left of 100/min
}
