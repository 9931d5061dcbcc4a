package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/stretto/stretto/internal/secret"
)

const (
	maxErrorBytes = 64 << 10
	drainTimeout  = time.Second
	// Keep-alives show that the server is there, not that it will ever answer.
	// They put off the stall timeout up to this many times its length.
	keepAliveFactor = 5
)

// Client is the default HTTP client. All models share its connections.
var Client = &http.Client{
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	},
	// net/http would carry a header such as x-api-key to another host.
	CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > 5 || req.URL.Host != first.Host || req.URL.Scheme != first.Scheme {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// Middleware is the SDKs' innermost. It learns keys that were given as SDK
// options, and bounds an error's body, which the SDKs would read to its end.
func Middleware(req *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	token, isToken := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer ")
	if !isToken {
		token = "" // a signature is new on each request
	}
	secret.From(req.Context()).Learn(token, req.Header.Get("X-Api-Key"), req.Header.Get("Api-Key"))
	res, err := next(req)
	if err == nil && res.StatusCode >= http.StatusBadRequest {
		res.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(res.Body, maxErrorBytes), res.Body}
	}
	return res, err
}

// connection is one request and its response body, under the stall timeout.
// The clock runs only while we wait for the server, never for our consumer.
type connection struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	detach func() bool
	timer  *time.Timer
	stall  time.Duration
	body   io.ReadCloser

	bytes    int
	waited   time.Duration // since the reply last grew
	finished bool          // the reply is whole, so the connection is worth keeping
}

var errStalled = errors.New("stalled")

func newConnection(parent context.Context, stall time.Duration) *connection {
	c := &connection{stall: stall}
	// The body is drained after the caller has moved on and cancelled its context.
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	c.detach = context.AfterFunc(parent, func() { c.cancel(nil) })
	c.timer = time.AfterFunc(stall, func() { c.cancel(errStalled) })
	return c
}

func (c *connection) open(m *Model, body []byte) error {
	res, err := m.Send(c.ctx, body) //nolint:bodyclose // close does
	m.Server.heard(res)
	if res != nil && res.Body != nil {
		c.body = res.Body
		if res.StatusCode >= http.StatusMultipleChoices {
			return statusError(res)
		}
	}
	return c.blame(err)
}

func (c *connection) Read(p []byte) (int, error) {
	began := time.Now()
	c.timer.Reset(min(c.stall, keepAliveFactor*c.stall-c.waited))
	n, err := c.body.Read(p)
	c.timer.Stop()
	c.waited += time.Since(began)
	if c.bytes += n; c.bytes > maxStreamBytes {
		return 0, errEndless
	}
	return n, c.blame(err)
}

func (c *connection) blame(err error) error {
	if err != nil && errors.Is(context.Cause(c.ctx), errStalled) {
		return Transient("the stream stalled: the server sent no more of the reply for %s", c.stall)
	}
	return err
}

func (c *connection) close() {
	c.detach()
	release := func() {
		c.timer.Stop()
		if c.body != nil {
			c.body.Close()
		}
		c.cancel(nil)
	}
	if !c.finished {
		release()
		return
	}
	// A connection is reused only once its body has been read to the end, and
	// the turn must not wait for a server that lingers.
	c.timer.Reset(drainTimeout)
	go func() {
		defer release()
		_, _ = io.CopyN(io.Discard, c.body, maxErrorBytes)
	}()
}
