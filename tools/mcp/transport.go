package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto/tools/internal/proc"
	"github.com/stretto/stretto/tools/internal/wire"
)

// closeWait is how long a server has to end by itself once asked to.
const closeWait = time.Second

// delivery travels in a call's context, for the transport to say what became
// of the request. The SDK's errors do not tell.
type delivery struct {
	read bool // the call may safely be sent twice

	begun   atomic.Bool // later messages in this context, such as a cancellation, are not the call
	sent    atomic.Bool // the server may have acted on it
	expired atomic.Bool // the server turned it away because it has forgotten the session
}

type deliveryKey struct{}

// deliveryOf returns the delivery of the call that is about to be sent, or a
// throw-away one for any other message.
func deliveryOf(ctx context.Context) *delivery {
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok && !d.begun.Swap(true) {
		return d
	}
	return &delivery{read: true}
}

// transport returns a transport that lasts no longer than link, and a channel
// that closes once nothing is left of it.
func (s *Server) transport(link context.Context, c *connection) (sdk.Transport, <-chan struct{}, error) {
	// A result often comes twice, as text and structured, and grows when encoded.
	maxMessage := 3*s.opts.MaxResultBytes + 16<<20
	if s.opts.URL == "" {
		return s.start(link, &c.stderr, maxMessage)
	}
	endpoint, err := url.Parse(s.opts.URL)
	if err != nil {
		return nil, nil, err
	}
	// The SDK quotes its URL in errors, so it is not given the parts that may be secret.
	shown := url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: "/"}
	client := &http.Client{Transport: &roundTripper{link, endpoint, s.opts.Headers, maxMessage}}
	return &sdk.StreamableClientTransport{Endpoint: shown.String(), HTTPClient: client, MaxEventSize: maxMessage}, link.Done(), nil
}

type roundTripper struct {
	link       context.Context
	endpoint   *url.URL
	headers    map[string]string
	maxMessage int
}

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	d := deliveryOf(req.Context())
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(t.link, cancel)
	release := func() { stop(); cancel() }
	req = req.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { d.sent.Store(true) }}))
	req.URL = t.endpoint
	if password, ok := t.endpoint.User.Password(); ok {
		req.SetBasicAuth(t.endpoint.User.Username(), password)
	}
	for name, value := range t.headers {
		req.Header.Set(name, value)
	}
	transport := wire.Pooled
	if !d.read {
		transport, req.GetBody = wire.Fresh, nil
	} else if req.Header.Get("Idempotency-Key") == "" {
		req.Header["Idempotency-Key"] = nil // not sent, but lets net/http replay on a stale connection
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		release()
		return nil, err
	}
	if class := resp.StatusCode / 100; class == 3 || class == 4 {
		d.sent.Store(false)
		d.expired.Store(req.Header.Get("Mcp-Session-Id") != "" &&
			(resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusBadRequest))
	}
	resp.Body = body{resp.Body, release}
	if resp.StatusCode/100 == 3 { // following it would send the call, and the headers, again
		resp.Body.Close()
		return nil, fmt.Errorf("it redirects to %s; configure that URL instead", resp.Header.Get("Location"))
	}
	// The SDK bounds each event of a stream, but no other body.
	if resp.StatusCode/100 != 2 || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		resp.Body = http.MaxBytesReader(nil, resp.Body, int64(t.maxMessage))
	}
	return resp, nil
}

type body struct {
	io.ReadCloser
	release func()
}

func (b body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// start runs the server's command. The SDK's own CommandTransport would leave
// its descendants running, as npx's are.
func (s *Server) start(link context.Context, stderr io.Writer, maxMessage int) (sdk.Transport, <-chan struct{}, error) {
	// Not StdoutPipe, which Wait closes with the last messages unread.
	stdout, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer w.Close()
	cmd := proc.Command(link, s.opts.Command, s.opts.Dir, s.opts.Env)
	cmd.Stdout, cmd.Stderr = w, stderr
	stdin, err := cmd.StdinPipe()
	var exited <-chan error
	if err == nil {
		exited, err = proc.Start(cmd)
	}
	if err != nil {
		stdout.Close()
		return nil, nil, err
	}
	gone := make(chan struct{})
	go func() {
		<-exited
		close(gone)
	}()
	context.AfterFunc(link, func() { stdout.Close() })
	return &stdio{IOTransport: sdk.IOTransport{Reader: io.NopCloser(stdout), Writer: stdin, MaxLineLength: maxMessage}, gone: gone}, gone, nil
}

type stdio struct {
	sdk.IOTransport
	gone <-chan struct{}
}

func (t *stdio) Connect(ctx context.Context) (sdk.Connection, error) {
	conn, err := t.IOTransport.Connect(ctx)
	return stdioConnection{conn, t.gone}, err
}

type stdioConnection struct {
	sdk.Connection
	gone <-chan struct{}
}

// Write gives up with ctx even if the server has stopped reading.
func (c stdioConnection) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deliveryOf(ctx).sent.Store(true)
	written := make(chan error, 1)
	go func() { written <- c.Connection.Write(ctx, msg) }()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close closes the server's input, which asks it to exit.
func (c stdioConnection) Close() error {
	err := c.Connection.Close()
	select {
	case <-c.gone:
	case <-time.After(closeWait):
	}
	return err
}
