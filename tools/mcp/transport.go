package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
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

	refused atomic.Bool // the answer has too many values

	// result is the answer as the server wrote it. The SDK's reading of it rounds
	// large integers, drops fields, and fails whole on one part that it does not know.
	result atomic.Pointer[json.RawMessage]
}

// Decoded, a value takes tens of times the bytes that it can be written in.
const maxValues = 1 << 20

var errTooManyValues = fmt.Errorf("%w: its answer has more than %d values", stretto.ErrTooLarge, maxValues)

// receive keeps msg's result, if it has one.
func (d *delivery) receive(msg jsonrpc.Message) {
	if resp, ok := msg.(*jsonrpc.Response); ok && resp.Error == nil && len(resp.Result) > 0 {
		if schema.CountValues(resp.Result) > maxValues {
			d.refused.Store(true)
			resp.Result, resp.Error = nil, errTooManyValues // or the SDK would decode it
			return
		}
		d.result.CompareAndSwap(nil, &resp.Result)
	}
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

// transport returns a transport that lasts no longer than link. Close waits until nothing is left of it.
func (p *peer) transport(link context.Context, c *connection) (sdk.Transport, error) {
	// A result often comes twice, as text and structured, and grows when encoded.
	maxMessage := 3*p.server.opts.MaxResultBytes + 16<<20
	if p.server.opts.URL == "" {
		return p.start(link, &c.stderr, maxMessage)
	}
	endpoint, err := url.Parse(p.server.opts.URL)
	if err != nil {
		return nil, err
	}
	p.wg.Go(func() { <-link.Done() })
	// The SDK quotes its URL in errors, so it is not given the parts that may be secret.
	shown := url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: "/"}
	client := &http.Client{Transport: &roundTripper{link, endpoint, p, maxMessage}}
	return &sdk.StreamableClientTransport{Endpoint: shown.String(), HTTPClient: client, MaxEventSize: maxMessage}, nil
}

type roundTripper struct {
	link       context.Context
	endpoint   *url.URL
	peer       *peer
	maxMessage int
}

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	d := deliveryOf(req.Context())
	if t.peer.auth == nil {
		return t.send(req, d, "")
	}
	return t.peer.auth.send(req, func(req *http.Request, token string) (*http.Response, error) { return t.send(req, d, token) })
}

func (t *roundTripper) send(req *http.Request, d *delivery, token string) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(t.link, cancel)
	release := func() { stop(); cancel() }
	req = req.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { d.sent.Store(true) }}))
	req.URL = t.endpoint
	if password, ok := t.endpoint.User.Password(); ok {
		req.SetBasicAuth(t.endpoint.User.Username(), password)
	}
	for _, headers := range []map[string]string{t.peer.server.opts.Headers, t.peer.ownHeaders()} {
		for name, value := range headers {
			req.Header.Set(name, value)
		}
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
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
	events := strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
	if resp.StatusCode/100 != 2 || !events {
		resp.Body = http.MaxBytesReader(nil, resp.Body, int64(t.maxMessage))
	}
	// A stream that is resumed brings the answer in a later request than the call's.
	if call, ok := req.Context().Value(deliveryKey{}).(*delivery); ok && resp.StatusCode/100 == 2 {
		resp.Body = &tap{ReadCloser: resp.Body, to: call, events: events}
	}
	return resp, nil
}

// tap gives a delivery the messages in a body, before the SDK has read them.
type tap struct {
	io.ReadCloser
	to         *delivery
	events     bool
	line, data []byte
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if t.to.result.Load() != nil {
		return n, err
	}
	if t.events {
		for piece := range bytes.Lines(p[:n]) {
			if t.line = append(t.line, piece...); piece[len(piece)-1] == '\n' {
				t.endLine()
			}
		}
	} else {
		t.data = append(t.data, p[:n]...)
	}
	if errors.Is(err, io.EOF) {
		t.endLine()
		t.endMessage()
	}
	if t.to.refused.Load() {
		return 0, errTooManyValues
	}
	return n, err
}

func (t *tap) endLine() {
	if data, ok := bytes.CutPrefix(t.line, []byte("data:")); ok {
		t.data = append(t.data, data...)
	} else if len(bytes.TrimSpace(t.line)) == 0 {
		t.endMessage()
	}
	t.line = nil
}

func (t *tap) endMessage() {
	if msg, err := jsonrpc.DecodeMessage(t.data); err == nil {
		t.to.receive(msg)
	}
	t.data = nil
}

type body struct {
	io.ReadCloser
	release func()
}

func (b body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
