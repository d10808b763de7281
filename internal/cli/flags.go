package cli

import (
	"errors"
	"net/netip"
	"net/url"

	"github.com/paceline/paceline/consts"
)

// VenueURL is a flag that holds a checked REST base. The zero value is one that was not given.
type VenueURL struct {
	Env consts.Env
	url url.URL
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *VenueURL) UnmarshalText(text []byte) error {
	env, err := consts.ParseEnv(string(text))
	if err != nil {
		return err
	}
	parsed, err := url.Parse(env.URL)
	if err == nil {
		*v = VenueURL{env, *parsed}
	}
	return err
}

// Given reports whether the flag was set.
func (v VenueURL) Given() bool { return v.Env.URL != "" }

// Host returns the host and any port, which is the commands' namespace in Redis.
func (v VenueURL) Host() string { return v.url.Host }

// Loopback reports whether the venue is on this machine. It goes by the spelling alone, so that no
// name is looked up.
func (v VenueURL) Loopback() bool {
	addr, err := netip.ParseAddr(v.url.Hostname())
	return v.url.Hostname() == "localhost" || err == nil && addr.IsLoopback()
}

// RedisURL is a flag that may hold a password.
type RedisURL string

// UnmarshalText refuses an empty URL, as an unset shell variable gives, which must not quietly share nothing.
func (r *RedisURL) UnmarshalText(text []byte) error {
	*r = RedisURL(text)
	if *r == "" {
		return errors.New("want a URL, such as redis://127.0.0.1:6379")
	}
	return nil
}
