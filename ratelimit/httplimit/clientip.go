package httplimit

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// nat64 holds IPv4 clients that reach an IPv6 server through a translator.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// KeyFunc names the caller of a request.
type KeyFunc func(*http.Request) string

// ClientIP keys callers by address, such as "192.0.2.7". An IPv6 caller owns a whole /64, so that
// is its key, such as "2001:db8:1:2::/64".
//
// X-Forwarded-For is read from the right, and only as far as trusted proxies wrote it. No other
// header is read, since a proxy passes on unchecked those that it does not set.
func ClientIP(trustedProxies ...netip.Prefix) KeyFunc {
	trusted := func(ip netip.Addr) bool {
		return slices.ContainsFunc(trustedProxies, func(p netip.Prefix) bool { return p.Contains(ip) })
	}
	return func(r *http.Request) string {
		ip, ok := parseHop(r.RemoteAddr)
		if !ok {
			return r.RemoteAddr // not an IP socket
		}
		ip = forwardedFor(ip, r.Header["X-Forwarded-For"], trusted)
		if nat64.Contains(ip) {
			ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
		}
		if ip.Is4() {
			return ip.String()
		}
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
}

// forwardedFor walks back from the peer to the first hop that is not trusted. An entry that is not
// an address ends the walk, and the request counts against the proxy that wrote it.
func forwardedFor(ip netip.Addr, lines []string, trusted func(netip.Addr) bool) netip.Addr {
	for _, line := range slices.Backward(lines) {
		for line != "" {
			if !trusted(ip) {
				return ip
			}
			comma := strings.LastIndexByte(line, ',')
			hop, ok := parseHop(strings.TrimSpace(line[comma+1:]))
			if !ok {
				return ip
			}
			ip, line = hop, line[:max(comma, 0)]
		}
	}
	return ip
}

// parseHop reads an address, with or without a port.
func parseHop(text string) (netip.Addr, bool) {
	withPort, err := netip.ParseAddrPort(text)
	ip := withPort.Addr()
	if err != nil {
		ip, err = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return ip.Unmap().WithZone(""), err == nil
}
