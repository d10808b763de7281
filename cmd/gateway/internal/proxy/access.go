package proxy

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/paceline/paceline/cmd/gateway/internal/conns"
)

// A client can give these two in headers or, if it can only change its base URL, at the start of
// the path: /secret/SECRET/client/NAME/api/v1/... The secret may also be the password in that URL.
const (
	secretHeader = "Paceline-Secret"
	clientHeader = "Paceline-Client"
	secretPrefix = "/secret/"
	clientPrefix = "/client/"
)

// caller is what a request says of its sender.
type caller struct {
	name           string // its own choice, if it made one
	address, agent string
	conn           *conns.Conn
}

// checkAccess refuses a request that is not for this gateway to serve. It cleans the path of any other,
// and takes out what was meant for the gateway alone.
func (p *Proxy) checkAccess(r *http.Request) (caller, error) {
	v := caller{name: r.Header.Get(clientHeader), address: r.RemoteAddr, agent: r.UserAgent()}
	v.conn = r.Context().Value(connKey{}).(*conns.Conn)
	secret := r.Header.Get(secretHeader)
	if _, password, ok := r.BasicAuth(); ok {
		secret = password
		r.Header.Del("Authorization")
	}
	delete(r.Header, clientHeader)
	delete(r.Header, secretHeader)
	rest := path.Clean("/" + strings.TrimPrefix(r.URL.Path, "/"))
	for cutSegment(&rest, secretPrefix, &secret) || cutSegment(&rest, clientPrefix, &v.name) {
		continue
	}
	r.URL.Path, r.URL.RawPath = rest, ""

	want := p.config.Load().Secret
	switch {
	case fromWebPage(r):
		return v, errWebPage
	case want == "" && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		return v, errForeignHost // a page can point its own name at loopback, but cannot know a secret
	case want != "" && rest != healthPath && !sameSecret(secret, want):
		return v, errSecret
	case r.Method != http.MethodGet && r.Method != http.MethodPost && !isAdmin(rest):
		return v, errMethod
	}
	return v, nil
}

// cutSegment takes a prefix and the segment after it off a clean path.
func cutSegment(path *string, prefix string, segment *string) bool {
	after, found := strings.CutPrefix(*path, prefix)
	if found {
		*segment, after, _ = strings.Cut(after, "/")
		*path = "/" + after
	}
	return found
}

// fromWebPage reports whether a browser sent the request for some site. Some socket libraries give
// the gateway's own address as their origin, which no page has.
func fromWebPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" && site != "same-origin" {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err != nil || *origin != (url.URL{}) && !strings.EqualFold(origin.Host, r.Host)
}

// sameSecret compares hashes, so that its time shows neither the secret nor its length.
func sameSecret(got, want string) bool {
	a, b := sha256.Sum256([]byte(got)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
