package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/tools/internal/wire"
)

// OAuth says how to get tokens for a server. The zero value is for one that lets
// clients register themselves, and that somebody logs in to with [Server.Login].
type OAuth struct {
	// ClientID is that of a client that is already registered, or the https URL of a
	// client metadata document. ClientSecret goes with a confidential one.
	ClientID, ClientSecret string
	// Issuer, if set, is the only authorization server that is shown that client's credentials.
	Issuer string
	// Scopes are OAuth's, to ask for in place of those that the server names.
	Scopes []string
	// RedirectURL is where a login returns to, if the client is registered with one.
	RedirectURL string

	// ClientCredentials has the client act for itself, so that nobody logs in and
	// no token is stored. It takes ClientID, and ClientSecret or PrivateKey.
	ClientCredentials bool
	// PrivateKey is an RSA, ECDSA or Ed25519 key in PEM, which signs the client's assertions.
	PrivateKey string
	// TokenURL is the token endpoint, for when it cannot be discovered.
	TokenURL string
}

func (o *OAuth) validate() error {
	for name, raw := range map[string]string{"issuer": o.Issuer, "redirect URL": o.RedirectURL, "token URL": o.TokenURL} {
		if raw != "" && !isHTTP(raw) {
			return fmt.Errorf("the %s must start with http:// or https://", name)
		}
	}
	switch {
	case o.ClientID == "" && (o.ClientCredentials || o.ClientSecret != "" || o.Issuer != ""):
		return errors.New("client credentials, a client secret and an issuer each need a client id")
	case !o.ClientCredentials && (o.PrivateKey != "" || o.TokenURL != ""):
		return errors.New("a private key and a token URL are only for client credentials")
	case o.ClientCredentials && o.RedirectURL != "":
		return errors.New("client credentials have no use for a redirect URL")
	case o.ClientCredentials && (o.ClientSecret == "") == (o.PrivateKey == ""):
		return errors.New("client credentials need either a client secret or a private key")
	case o.PrivateKey != "":
		_, err := newSigner(o.PrivateKey)
		return err
	}
	return nil
}

// ErrLoginNeeded is in the error of whatever cannot go on until somebody logs in.
var ErrLoginNeeded = errors.New("it needs a login")

func (s *Server) needsLogin(why string) error {
	command := "stretto mcp login " + s.opts.Name
	for _, name := range s.opts.Per {
		command += " --scope " + name + "=" + strings.ToUpper(name)
	}
	return fmt.Errorf("%w, as with `%s`: %s", ErrLoginNeeded, command, why)
}

// resource is the server's name in OAuth: its URL, without the parts that may be secret.
func (s *Server) resource() *url.URL {
	u, _ := url.Parse(s.opts.URL) // New has checked it
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
}

// challenge is a server's reason for turning a token down.
type challenge struct {
	header   http.Header
	metadata string   // the URL of the resource's
	scopes   []string // that the request takes
	tooWeak  bool     // the token is good, but lacks them
}

// resourceIn returns what the challenge's metadata calls the server. The SDK takes
// only its exact URL, but many go by their origin, or differ by a final slash.
func (s *Server) resourceIn(ctx context.Context, c *challenge) *url.URL {
	own := s.resource()
	if c.metadata == "" {
		return own
	}
	bare := strings.TrimSuffix(own.Path, "/")
	for _, path := range slices.Compact([]string{own.Path, bare, bare + "/", "", "/"}) {
		name := &url.URL{Scheme: own.Scheme, Host: own.Host, Path: path, RawPath: own.RawPath}
		_, err := oauthex.GetProtectedResourceMetadata(ctx, c.metadata, name.String(), new(exchanges).client())
		if err == nil {
			return name
		} else if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			break
		}
	}
	return own
}

// challengeOf returns nil unless another token could change the response.
func challengeOf(resp *http.Response) *challenge {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	c := &challenge{header: http.Header{}}
	parsed, err := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
	if err == nil { // otherwise the metadata may still be where it usually is
		c.header = resp.Header
	}
	for _, p := range parsed {
		if p.Scheme == "bearer" {
			c.metadata, c.scopes, c.tooWeak = p.Params["resource_metadata"], strings.Fields(p.Params["scope"]), p.Params["error"] == "insufficient_scope"
		}
	}
	if resp.StatusCode == http.StatusForbidden && !c.tooWeak {
		return nil
	}
	return c
}

func (c *challenge) String() string {
	if c.tooWeak {
		return fmt.Sprintf("it wants the OAuth scopes %q", text.Clip(strings.Join(c.scopes, " "), 200))
	}
	return "it turns the token down"
}

// tokenSource is a way to get access tokens.
type tokenSource interface {
	// token returns the one to send, which is empty until the server has said where to get one.
	token(context.Context) (string, error)
	// renew returns one to send in place of one that was turned down.
	renew(ctx context.Context, rejected string, c *challenge) (string, error)
}

// When two new tokens are turned down within this long, the second is not replaced for as
// long again: a server that takes none would cost a token for each request. One alone may
// have been replaced by another worker on its way.
const renewalPause = time.Minute

// authorizer puts a source's tokens on requests.
type authorizer struct {
	peer   *peer
	source tokenSource

	mu        sync.Mutex
	refused   string
	refusedAt time.Time
	twice     bool
}

// authError is for the one line that it becomes to be ours, and not the SDK's.
type authError struct{ error }

func (e authError) Unwrap() error { return e.error }

// send sends a request, and once more if a new token may get it through. A
// server that turns a token down has not acted, so that is safe for a write.
func (a *authorizer) send(req *http.Request, send func(req *http.Request, token string) (*http.Response, error)) (*http.Response, error) {
	token, err := a.source.token(req.Context())
	for renewed := false; err == nil; renewed = true {
		a.peer.learnt.Learn(token)
		resp, sendErr := send(req, token)
		if sendErr != nil {
			return nil, sendErr
		}
		c := challengeOf(resp)
		if c == nil || req.Method != http.MethodPost && (renewed || token == "" || c.tooWeak || a.hopeless(token, false)) { // the SDK does without an optional stream
			return resp, nil
		}
		resp.Body.Close()
		if !c.tooWeak && a.hopeless(token, renewed) || renewed && (!c.tooWeak || a.peer.login == "") {
			err = errors.New(c.String())
			if a.peer.login != "" {
				err = a.peer.server.needsLogin(c.String())
			}
		} else if token, err = a.source.renew(req.Context(), token, c); err == nil && req.GetBody != nil {
			req = req.Clone(req.Context())
			req.Body, err = req.GetBody()
		}
	}
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, authError{err}
}

// hopeless reports whether there is no use in replacing a token that was turned down.
func (a *authorizer) hopeless(token string, isNew bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if lately := time.Since(a.refusedAt) < renewalPause; isNew && (token != a.refused || !lately) {
		a.refused, a.refusedAt, a.twice = token, time.Now(), lately
	}
	return a.twice && token == a.refused && time.Since(a.refusedAt) < renewalPause
}

// exchangeTimeout bounds a request to an authorization server.
const exchangeTimeout = 20 * time.Second

// exchanges is the transport to authorization servers. Each request has a
// connection of its own, so that a refresh token is not lost to a stale one.
type exchanges struct {
	// style is how the client gave its credentials in the last request that succeeded.
	style oauth2.AuthStyle
}

func (e *exchanges) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := wire.Fresh.RoundTrip(req)
	switch {
	case err != nil || req.Method != http.MethodPost:
	case resp.StatusCode/100 == 3: // following it would take the credentials along
		resp.Body.Close()
		return nil, errors.New("the authorization server redirects a POST")
	case req.Header.Get("Authorization") != "":
		e.style = oauth2.AuthStyleInHeader
	default:
		e.style = oauth2.AuthStyleInParams
	}
	return resp, err
}

func (e *exchanges) client() *http.Client {
	return &http.Client{Transport: e, Timeout: exchangeTimeout}
}

// exchanging returns a context for package oauth2.
func exchanging(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, new(exchanges).client())
}

// refusal words an authorization server's error, whose own text may have a whole page in it.
func refusal(err error) error {
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("the authorization server answers %s", text.Clip(strings.TrimSpace(cmp.Or(e.ErrorCode, e.Response.Status)+" "+e.ErrorDescription), 300))
	}
	return err
}

// dueAt is a little before a token expires, or zero if it does not say.
func dueAt(t *oauth2.Token) time.Time {
	if t.Expiry.IsZero() {
		return time.Time{}
	}
	return t.Expiry.Add(-min(30*time.Second, time.Until(t.Expiry)/2))
}

func isDue(at time.Time) bool { return !at.IsZero() && time.Now().After(at) }

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
