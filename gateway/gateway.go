// Package gateway serves Stretto's HTTP API and its console.
//
// Mount it in your own server, behind your own login:
//
//	mux.Handle("/agents/", gateway.New(agents, gateway.Options{Authorize: authorize}))
//
// Under an [http.ServeMux] it finds its own prefix. Under another router, wrap
// it in [http.StripPrefix]. The API describes itself at openapi.json.
package gateway

import (
	"cmp"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/secret"
)

// Options configures [New]. The zero value lets anyone do anything, but only
// under a loopback host name and never from another site's page.
type Options struct {
	// Authorize is asked once about each request, except those for /healthz, the
	// OpenAPI description and the console's files. It must not read the body. A chat
	// front end's request may do several things, and it is asked about each.
	//
	// An error refuses the request: with 401 if it wraps [ErrUnauthenticated],
	// with that error's status if it wraps one of package stretto's, and
	// otherwise with 403. The caller is only shown an error that wraps one of
	// those or [ErrForbidden]; others are logged.
	Authorize func(*http.Request, Access) (Identity, error)
	// Token, if set, is required as a bearer token wherever Authorize would be
	// asked, and is checked first.
	Token string

	// AllowedHosts are the Host headers that are served beside loopback ones: a
	// name (on any port), a name:port, or "*". If it is empty, and Authorize is
	// set and Token is not, any host is served.
	AllowedHosts []string
	// AllowedOrigins, such as "https://app.example.com", may call the API from a
	// browser. "*" counts only with a Token, which no browser sends unasked.
	AllowedOrigins []string

	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
	// TemporalUI is the address of Temporal's web UI. Without it, the console
	// shows no links to workflows.
	TemporalUI string
	// Namespace is the Temporal namespace in those links. The default is "default".
	Namespace string

	// KeepAlive is the period of the comments in an event stream. The default is 15 s.
	KeepAlive time.Duration
	// StallTimeout is how long an event stream waits for its reader before
	// dropping it. The default is 30 s.
	StallTimeout time.Duration
	// Logger is told of errors whose cause the caller is not shown. The default
	// is [slog.Default].
	Logger *slog.Logger
}

type gateway struct {
	agents *client.Client
	opts   Options
	// shutdowns holds, for each *http.Server, a context that ends as it shuts down.
	shutdowns sync.Map
}

// New returns the handler of the API and the console. It holds nothing that
// needs closing.
func New(agents *client.Client, opts Options) http.Handler {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Namespace = cmp.Or(opts.Namespace, "default")
	opts.TemporalUI = strings.TrimRight(opts.TemporalUI, "/")
	opts.KeepAlive = cmp.Or(max(opts.KeepAlive, 0), 15*time.Second)
	opts.StallTimeout = cmp.Or(max(opts.StallTimeout, 0), 30*time.Second)
	if opts.Token == "" && slices.Contains(opts.AllowedOrigins, "*") {
		opts.Logger.Warn(`gateway: the allowed origin "*" is ignored without a token; list the origins`)
	}
	g := &gateway{agents: agents, opts: opts}
	runtime.AddCleanup(g, func(release func()) { release() }, secret.Register(opts.Token))
	return g
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Content-Security-Policy", contentPolicy)
	x := &exchange{gateway: g, w: w, r: r}
	if err := x.serve(); err != nil {
		x.fail(err)
	}
}
