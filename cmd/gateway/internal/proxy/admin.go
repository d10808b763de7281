package proxy

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/promlimit"
)

const (
	healthPath  = "/healthz"
	metricsPath = "/metrics"
	adminPath   = "/admin"
)

func isAdmin(path string) bool {
	return path == healthPath || path == metricsPath || path == adminPath || strings.HasPrefix(path, adminPath+"/")
}

func (p *Proxy) newAdmin() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+healthPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.Handle("GET "+metricsPath, promhttp.HandlerFor(p.newMetrics(), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET "+adminPath+"/status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.status()) // it fails only if the client has gone
	})
	if reload := p.options.Reload; reload != nil {
		mux.HandleFunc("POST "+adminPath+"/config/reload", func(w http.ResponseWriter, _ *http.Request) {
			if err := reload(); err != nil {
				http.Error(w, err.Error(), http.StatusUnprocessableEntity)
				return
			}
			w.WriteHeader(http.StatusNoContent)
		})
	}
	return mux
}

type status struct {
	Version       string            `json:"version"`
	Upstream      string            `json:"upstream"`
	StoreError    string            `json:"store_error,omitempty"`
	Throttled     int64             `json:"throttled"`      // refusals by the venue for rate
	VenueRefusals map[string]int64  `json:"venue_refusals"` // all of them, by code
	Connections   int               `json:"connections"`
	HeldBytes     int               `json:"held_bytes"`
	Sockets       int64             `json:"sockets"`
	Subscriptions int64             `json:"subscriptions"`
	Limits        []budget.Usage    `json:"limits"`
	Accounts      []accounts.Status `json:"accounts"`
	Clients       []*client         `json:"clients"`
}

func (p *Proxy) status() status {
	s := status{
		Version: p.options.Version, Upstream: p.env.URL, Throttled: p.throttled.Load(), VenueRefusals: p.refusalCounts(),
		Sockets: p.sockets.Load(), Subscriptions: p.subscriptions.Load(),
		Limits: p.budget.Usage(), Accounts: p.accounts.Status(), Clients: p.clients.Values(),
	}
	if err := p.budget.Pool().StoreStatus().Err; err != nil {
		s.StoreError = err.Error()
	}
	s.Connections, s.HeldBytes = p.conns.Use()
	slices.SortFunc(s.Clients, func(a, b *client) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// newMetrics has no label for the client, since clients choose their own names.
func (p *Proxy) newMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for name, pool := range map[string]*ratelimit.Pool{"venue": p.budget.Pool(), "gateway": p.own} {
		prometheus.WrapRegistererWith(prometheus.Labels{"pool": name}, registry).MustRegister(promlimit.NewCollector(pool))
	}
	read := func(load func() int64) func() float64 { return func() float64 { return float64(load()) } }
	gauge := func(name, help string, load func() int64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "gateway", Name: name, Help: help}, read(load)))
	}
	counter := func(name, help string, labels prometheus.Labels, load func() int64) {
		opts := prometheus.CounterOpts{Namespace: "gateway", Name: name, Help: help, ConstLabels: labels}
		registry.MustRegister(prometheus.NewCounterFunc(opts, read(load)))
	}
	gauge("connections", "Open HTTP connections.", func() int64 { n, _ := p.conns.Use(); return int64(n) })
	gauge("held_bytes", "Bytes that wait on clients' connections.", func() int64 { _, n := p.conns.Use(); return int64(n) })
	const closed = "Connections that were closed to make room."
	counter("evicted_total", closed, prometheus.Labels{"for": "connections"}, p.conns.ClosedIdle.Load)
	counter("evicted_total", closed, prometheus.Labels{"for": "bytes"}, p.conns.ClosedForBytes.Load)
	gauge("sockets", "Sockets that are open or being opened.", p.sockets.Load)
	gauge("subscriptions", "Subscriptions on all sockets.", p.subscriptions.Load)
	counter("throttled_total", "Refusals by the venue for rate.", nil, p.throttled.Load)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "gateway", Name: name, Help: help}, labels)
	}
	p.refusals.metric = counters("venue_refusals_total", "Errors that the venue answered with.", "code")
	p.requests = counters("requests_total", "Clients' requests, by what the gateway did with them.", "kind", "result")
	p.newClient("") // which starts each of those series at zero
	return registry
}
