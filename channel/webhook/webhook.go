// Package webhook posts events to a URL, signed as Standard Webhooks
// (https://www.standardwebhooks.com) are.
//
//	hook, err := webhook.New(webhook.Options{Name: "audit", URL: url, Secret: os.Getenv("AUDIT_SECRET")})
//	plugin, err := worker.NewPlugin(worker.Options{…, Followers: []follow.Follower{hook}})
//
// Each request has one event, as a [Payload]. Any 2xx status takes it. Package
// follow says what becomes of one that is not taken.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
)

// Options configures [New].
type Options struct {
	// Name tells it from other webhooks of the store. Its follower is "webhook:NAME".
	Name string
	URL  string
	// Secret is whsec_ and a key in base64. While a key is being replaced, give
	// both with a space between, and each request has both signatures.
	Secret string
	// Headers are added to each request.
	Headers map[string]string

	// These select events, as in [follow.Follower]. The zero values select all of every conversation's own log.
	Events    []stretto.EventType
	Scope     stretto.Scope
	Subagents bool

	// Timeout bounds a request. The default is 15 s.
	Timeout time.Duration
	// RetryFor is how long an event is tried before it is parked. The default is 72 hours.
	RetryFor time.Duration
	// Concurrency is the most requests at once, each for another conversation. The default is 64.
	Concurrency int
	// Transport is by default like http.DefaultTransport. Redirects are never followed.
	Transport http.RoundTripper
}

// Payload is the body of a request.
type Payload struct {
	stretto.Event
	Conversation string        `json:"conversation"`
	Scope        stretto.Scope `json:"scope"`
	// Subagent is the path of the subagent whose log has the event, such as t1.
	Subagent string `json:"subagent,omitempty"`
}

type hook struct {
	url     string
	headers map[string]string
	signers []*standardwebhooks.Webhook
	client  *http.Client
}

// New returns the follower that posts the events. From then on its secret, and
// credentials among its headers, are blanked wherever this process meets them.
func New(opts Options) (follow.Follower, error) {
	fail := func(why string) (follow.Follower, error) {
		return follow.Follower{}, fmt.Errorf("webhook %q: %s", opts.Name, why)
	}
	if opts.Name == "" {
		return fail("it needs a name")
	}
	if u, err := url.Parse(opts.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fail("its URL must start with http:// or https://")
	}
	h := &hook{url: opts.URL, headers: maps.Clone(opts.Headers)}
	credentials := secret.Among(opts.Headers)
	for key := range strings.FieldsSeq(opts.Secret) {
		signer, err := standardwebhooks.NewWebhook(key)
		if err != nil {
			return fail("its secret must be whsec_ and a key in base64; make one with: echo whsec_$(openssl rand -base64 32)")
		}
		h.signers, credentials = append(h.signers, signer), append(credentials, key, strings.TrimPrefix(key, "whsec_"))
	}
	if len(h.signers) == 0 {
		return fail("it needs a secret")
	}
	f := follow.Follower{
		Name: "webhook:" + opts.Name, Events: opts.Events, Scope: opts.Scope, Subagents: opts.Subagents, Handle: h.post,
		MaxBatch: 1, Concurrency: cmp.Or(opts.Concurrency, 64), Timeout: cmp.Or(opts.Timeout, 15*time.Second), RetryFor: opts.RetryFor,
	}
	if err := f.Validate(); err != nil {
		return follow.Follower{}, err
	}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok && opts.Transport == nil {
		own := standard.Clone()
		own.MaxIdleConns, own.MaxIdleConnsPerHost = f.Concurrency, f.Concurrency
		opts.Transport = own
	}
	h.client = &http.Client{Transport: opts.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	secret.Register(credentials...)
	return f, nil
}

func (h *hook) post(ctx context.Context, b follow.Batch) error {
	for _, e := range b.Events {
		payload := Payload{Event: e, Conversation: b.Conversation, Scope: stretto.Scope{}, Subagent: b.Task}
		maps.Copy(payload.Scope, b.Scope)
		req, err := h.request(ctx, b.ID(e), payload)
		if err != nil {
			return follow.Permanent(err)
		}
		if err := h.send(req); err != nil {
			return err
		}
	}
	return nil
}

func (h *hook) request(ctx context.Context, id string, payload Payload) (*http.Request, error) {
	body, err := schema.Marshal(payload)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now, signatures := time.Now(), make([]string, len(h.signers))
	for i, signer := range h.signers {
		if signatures[i], err = signer.Sign(id, now, body); err != nil {
			return nil, err
		}
	}
	req.Header.Set("User-Agent", "stretto")
	req.Header.Set("Content-Type", "application/json")
	for name, value := range h.headers {
		req.Header.Set(name, value)
	}
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return req, nil
}

// send keeps the URL's path and the receiver's words out of its error, since either may hold a credential.
func (h *hook) send(req *http.Request) error {
	resp, err := h.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer in time", req.URL.Host)
	} else if err != nil {
		return fmt.Errorf("posting to %s: %w", req.URL.Host, err)
	}
	defer resp.Body.Close()
	if resp.ContentLength > 0 && resp.ContentLength <= 64<<10 { // so that the connection is used again
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	if resp.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %s", req.URL.Host, strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode))))
	if resp.StatusCode == http.StatusGone {
		return follow.Permanent(err)
	}
	return follow.Later(err, retryAfter(resp.Header.Get("Retry-After")))
}

// retryAfter is not above zero for a header that asks for no wait.
func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseInt(header, 10, 32)
	return time.Duration(seconds) * time.Second
}
