package lighter_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

// overTLS runs a test of a venue that speaks only TLS, with settings that do not trust it yet.
func overTLS(t *testing.T, test func(*testing.T, *sim.Venue, lighter.Config)) {
	synctest.Test(t, func(t *testing.T) {
		venue := sim.Start(t, sim.Config{TLS: true, Latency: latency, Accounts: []sim.Account{{Tier: sim.Premium}}})
		test(t, venue, settingsFor(t, venue))
	})
}

func TestAnUntrustedVenueIsSentNothing(t *testing.T) {
	overTLS(t, func(t *testing.T, venue *sim.Venue, cfg lighter.Config) {
		_, err := lighter.Connect(t.Context(), cfg)
		require.ErrorContains(t, err, "certificate")
		require.Empty(t, venue.Log())
	})
}

func TestOneTLSSettingServesRESTAndTheFeed(t *testing.T) {
	overTLS(t, func(t *testing.T, venue *sim.Venue, cfg lighter.Config) {
		cfg.TLS = sim.TLSConfig()
		cfg.TLS.NextProtos = []string{"h2", "http/1.1"} // as net/http leaves settings that it has used
		c := connect(t, cfg)
		require.NoError(t, c.Feed.Orders(100).WaitLive(within(t, time.Second)))
		reads := venue.Log(sim.Read)
		require.NotEmpty(t, reads)
		for _, a := range reads {
			require.Equal(t, "HTTP/2.0", a.Proto, a.Name)
			require.True(t, a.Compressed, a.Name)
		}
	})
}

// A proxy leads to one venue, by HTTP's CONNECT or by SOCKS 5, for the user "me" alone.
type proxy struct {
	url   *url.URL
	venue *sim.Venue
	// refusal, if set, is the status line that every CONNECT gets.
	refusal string
	serving sync.WaitGroup
}

func newProxy(t *testing.T, scheme string, venue *sim.Venue) *proxy {
	p := &proxy{url: &url.URL{Scheme: scheme, Host: "proxy.test", User: url.UserPassword("me", "hush")}, venue: venue}
	t.Cleanup(p.serving.Wait)
	return p
}

// dial is a network on which only the proxy can be reached.
func (p *proxy) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "proxy.test:") {
		return nil, &net.AddrError{Err: "only the proxy can be reached", Addr: address}
	}
	upstream, err := p.venue.DialContext(ctx, "tcp", "")
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	p.serving.Go(func() {
		defer upstream.Close()
		defer far.Close()
		conn, greet := far, p.connect
		if p.url.Scheme == "https" {
			conn = tls.Server(far, proxyTLS.server)
		} else if p.url.Scheme != "http" {
			greet = socks
		}
		if greet(conn) {
			p.serving.Go(func() { _, _ = io.Copy(conn, upstream); far.Close() })
			_, _ = io.Copy(upstream, conn)
		}
	})
	return near, nil
}

func (p *proxy) connect(conn net.Conn) bool {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return false
	}
	status := "200 OK"
	if p.refusal != "" {
		status = p.refusal
	} else if req.Method != http.MethodConnect || req.Header.Get("Proxy-Authorization") != "Basic bWU6aHVzaA==" {
		status = "407 Who"
	}
	_, err = io.WriteString(conn, "HTTP/1.1 "+status+"\r\n\r\n")
	return err == nil && status == "200 OK"
}

// socks answers the choice of method, the password and the request, each of which comes in one write.
func socks(conn net.Conn) bool {
	said := make([]byte, 512)
	for i, answer := range []string{"\x05\x02", "\x01\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"} {
		n, err := conn.Read(said)
		if err != nil || i == 1 && string(said[:n]) != "\x01\x02me\x04hush" {
			return false
		}
		if _, err = io.WriteString(conn, answer); err != nil {
			return false
		}
	}
	return true
}

func TestAProxyThatWorksForRESTWorksForSockets(t *testing.T) {
	for name, set := range map[string]func(*lighter.Config, *proxy){
		"Config": func(c *lighter.Config, p *proxy) {
			c.DialContext, c.TLS, c.Proxy = p.dial, proxyTLS.client, http.ProxyURL(p.url)
		},
		"REST": func(c *lighter.Config, p *proxy) {
			c.REST.Dial, c.REST.TLS, c.REST.Proxy = p.dial, proxyTLS.client, http.ProxyURL(p.url)
		},
		"Transport": func(c *lighter.Config, p *proxy) {
			c.REST.Transport = &http.Transport{
				DialContext: p.dial, TLSClientConfig: proxyTLS.client.Clone(), Proxy: http.ProxyURL(p.url), ForceAttemptHTTP2: true, DisableKeepAlives: true,
			}
		},
	} {
		for _, scheme := range []string{"http", "https", "socks5", "socks5h"} {
			t.Run(name+"/"+scheme, func(t *testing.T) {
				overTLS(t, func(t *testing.T, venue *sim.Venue, cfg lighter.Config) {
					cfg.Credentials, cfg.DialContext = lighter.Credentials{}, nil
					set(&cfg, newProxy(t, scheme, venue))
					require.NoError(t, connect(t, cfg).Feed.Height().WaitLive(within(t, 5*time.Second)))
				})
			})
		}
	}
}

func TestAProxyThatOpensNoTunnelIsNamed(t *testing.T) {
	for _, status := range []string{"403 Forbidden", "405", "429 Slow down"} {
		atVenue(t, sim.Standard, func(t *testing.T, venue *sim.Venue, cfg lighter.Config) {
			p := newProxy(t, "http", venue)
			p.refusal = status
			cfg.Credentials, cfg.Feed.DialContext, cfg.Feed.Proxy = lighter.Credentials{}, p.dial, http.ProxyURL(p.url)
			c := connect(t, cfg)
			stream := c.Feed.Height()
			err := stream.WaitLive(within(t, 5*time.Second))
			require.ErrorIs(t, err, ws.ErrProxy)
			require.ErrorContains(t, err, "proxy.test: CONNECT")
			require.ErrorContains(t, err, "HTTP "+status[:3])
			require.NotContains(t, err.Error(), "hush")
			require.NotErrorIs(t, err, model.ErrThrottled, "the proxy's status is not the venue's")
		})
	}
}

// proxyTLS has the proxy's certificate, and settings that trust both it and the venue.
var proxyTLS = func() (settings struct{ server, client *tls.Config }) {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{DNSNames: []string{"proxy.test"}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(err)
	certificate, err := x509.ParseCertificate(der)
	check(err)
	settings.server = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true}
	settings.client = &tls.Config{RootCAs: x509.NewCertPool()}
	settings.client.RootCAs.AddCert(certificate)
	settings.client.RootCAs.AppendCertsFromPEM(sim.CertificatePEM())
	return settings
}()

func check(err error) {
	if err != nil {
		panic(err)
	}
}
