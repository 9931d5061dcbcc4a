package tools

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
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/tools/internal/wire"
)

const maxErrorBodyBytes = 16 << 10

// HTTPOptions describes an [HTTP] tool.
type HTTPOptions struct {
	URL     string
	Headers map[string]string
	// Schema is the JSON Schema of the arguments. Nil accepts any object.
	Schema json.RawMessage
	// MaxResultBytes bounds the response's body. Zero means 32 MiB.
	MaxResultBytes int

	// Set Effect here and not on the tool afterwards: it decides whether a
	// request may be repeated on a dead connection.
	stretto.ToolOptions
}

// HTTP makes a tool of an endpoint. It POSTs the arguments as JSON, with the
// headers Idempotency-Key, Stretto-Conversation and Stretto-Sender (percent-encoded)
// and Stretto-Scope (encoded as a URL's query). The body of a 2xx response is the
// result, and any other response is an error. Redirects are not followed.
//
// Unless the tool is a read, a request is sent once at most, and if its answer
// is lost the error wraps [stretto.ErrOutcomeUnknown].
func HTTP(name, description string, opts HTTPOptions) stretto.Tool {
	secrets := append(secret.Among(opts.Headers), wire.URLSecrets(opts.URL)...)
	return stretto.Tool{Name: name, Description: description, Schema: opts.Schema, Run: opts.run, Secrets: secrets, ToolOptions: opts.ToolOptions}
}

func (o HTTPOptions) run(ctx context.Context, arguments json.RawMessage) (stretto.Result, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	lost := func(err error) error {
		switch err = wire.Cause(err); {
		case !connected.Load():
			return fmt.Errorf("the request was not sent: %w", err)
		case o.Effect == stretto.Read:
			return fmt.Errorf("the answer was lost: %w", err)
		}
		return fmt.Errorf("%w: the request was sent, but its answer was lost: %w", stretto.ErrOutcomeUnknown, err)
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL, bytes.NewReader(arguments))
	if err != nil {
		return stretto.Result{}, lost(err)
	}
	o.setHeaders(req.Header, stretto.CallFrom(ctx))
	client := http.Client{Transport: wire.Pooled, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if o.Effect != stretto.Read {
		client.Transport, req.GetBody = wire.Fresh, nil
	}
	resp, err := client.Do(req)
	if err != nil {
		return stretto.Result{}, lost(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return stretto.Result{}, statusError(resp)
	}
	body, err := readAll(resp.Body, "the request succeeded, but its response", resultLimit(o.MaxResultBytes))
	if errors.Is(err, stretto.ErrTooLarge) {
		return stretto.Result{}, err
	} else if err != nil {
		return stretto.Result{}, lost(err)
	}
	return result(body, resp.Header.Get("Content-Type")), nil
}

func (o HTTPOptions) setHeaders(h http.Header, call stretto.Call) {
	h.Set("Content-Type", "application/json")
	for name, value := range o.Headers {
		h.Set(name, value)
	}
	scope := url.Values{}
	for name, value := range call.Scope {
		scope.Set(name, value)
	}
	for name, value := range map[string]string{
		"Idempotency-Key":      escapeHeader(call.IdempotencyKey),
		"Stretto-Conversation": escapeHeader(call.Conversation),
		"Stretto-Sender":       escapeHeader(call.Sender),
		"Stretto-Scope":        scope.Encode(),
	} {
		if value != "" {
			h.Set(name, value)
		}
	}
}

// escapeHeader percent-encodes what a caller's id may hold and a header may not.
func escapeHeader(s string) string { return (&url.URL{Path: s}).EscapedPath() }

func statusError(resp *http.Response) error {
	if to := resp.Header.Get("Location"); to != "" && resp.StatusCode/100 == 3 {
		return fmt.Errorf("HTTP %s: the redirect to %s was not followed", resp.Status, to)
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBodyBytes+utf8.UTFMax)) // the status is the news
	body = []byte(text.Head(string(body), maxErrorBodyBytes))
	said, _ := bodyText(body, resp.Header.Get("Content-Type"))
	if s := strings.TrimSpace(said); s != "" {
		return fmt.Errorf("HTTP %s: %s", resp.Status, s)
	}
	return fmt.Errorf("HTTP %s", resp.Status)
}
