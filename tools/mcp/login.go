package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/store"
)

// UseStore has the server keep its logins in a store, which must be the same
// on every worker and have a codec that encrypts. Close the server before the store.
func (s *Server) UseStore(st *store.Store) { s.store.Store(sqlstore.Of(st)) }

func (s *Server) takesLogins() bool { return s.opts.OAuth != nil && !s.opts.OAuth.ClientCredentials }

func (s *Server) tokenStore() (*sqlstore.Store, error) {
	store := s.store.Load()
	switch {
	case s.opts.OAuth == nil:
		return nil, errors.New("it is not set up for OAuth")
	case !s.takesLogins():
		return nil, errors.New("it uses client credentials, so nobody logs in")
	case store == nil:
		return nil, errors.New("it has no store for its logins; call UseStore")
	}
	return store, store.KeepsTokens()
}

// keyFor returns where the login of a scope is kept.
func (s *Server) keyFor(ctx context.Context, scope stretto.Scope) (*sqlstore.Store, sqlstore.TokenKey, error) {
	store, err := s.tokenStore()
	if err != nil {
		return nil, sqlstore.TokenKey{}, err
	}
	narrow, err := s.scopeOf(stretto.WithCaller(ctx, stretto.Caller{Scope: scope}))
	for name := range scope {
		if _, kept := narrow[name]; !kept && err == nil { // it would serve more people than was meant
			err = fmt.Errorf("its logins are not kept by %q; name that key in per", name)
		}
	}
	if err != nil {
		err = fmt.Errorf("%w scope: %w", stretto.ErrInvalid, err)
	}
	return store, s.tokenKey(narrow), err
}

// Browser is how a person is asked to log in.
type Browser interface {
	// RedirectURL returns where the browser is to be sent back to. It is given
	// [OAuth].RedirectURL, which may be empty.
	RedirectURL(configured string) (string, error)
	// Visit sends the person to a page, and returns the query that comes back to the
	// redirect URL. Its state is the same as in the page's.
	Visit(ctx context.Context, page string) (url.Values, error)
}

// Login has a person authorize Stretto, and stores the tokens for every worker,
// in place of any others. The scope has exactly the keys of [Options].Per.
func (s *Server) Login(ctx context.Context, scope stretto.Scope, browser Browser) error {
	p := s.newPeer()
	defer p.close()
	if err := p.logIn(ctx, scope, browser); err != nil {
		return p.wrap(err)
	}
	return nil
}

func (p *peer) logIn(ctx context.Context, scope stretto.Scope, browser Browser) error {
	s, o := p.server, p.server.opts.OAuth
	store, key, err := s.keyFor(ctx, scope)
	if err != nil {
		return err
	}
	var last grant
	if _, err := store.Tokens(ctx, key, &last); errors.Is(err, stretto.ErrUnavailable) { // one that cannot be read is replaced
		return err
	}
	c, err := p.knock(ctx, key.Scope)
	if err != nil {
		return err
	}
	redirect, err := browser.RedirectURL(o.RedirectURL)
	if err != nil {
		return err
	}
	g, transport := grant{ID: rand.Text(), Scope: key.Scope}, &exchanges{}
	config := o.client(redirect)
	config.Client = transport.client()
	config.ScopeFilter = func(named []string) []string {
		if len(o.Scopes) > 0 {
			return slices.Clone(o.Scopes)
		} else if len(last.Wanted) > 0 {
			return union(union(named, last.Scopes), last.Wanted)
		}
		return named
	}
	config.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		page, err := url.Parse(args.URL)
		if err != nil || !isHTTP(args.URL) {
			return nil, errors.New("the authorization server has no web page to log in at")
		}
		g.Resource = page.Query().Get("resource")
		back, err := browser.Visit(ctx, page.String())
		if err == nil && back.Get("code") == "" {
			err = fmt.Errorf("the login was refused: %q", text.Clip(strings.TrimSpace(back.Get("error")+" "+back.Get("error_description")), 300))
		}
		p.learnt.Learn(back.Get("code"))
		return &auth.AuthorizationResult{Code: back.Get("code"), State: back.Get("state"), Iss: back.Get("iss")}, err
	}
	config.NewTokenSource = func(_ context.Context, c *oauth2.Config, t *oauth2.Token) (oauth2.TokenSource, error) {
		// The style is kept because package oauth2 finds it out by sending a request twice.
		g.TokenURL, g.Style, g.ClientID, g.Scopes = c.Endpoint.TokenURL, transport.style, c.ClientID, c.Scopes
		g.Access, g.Refresh, g.Due, g.Since = t.AccessToken, t.RefreshToken, dueAt(t), time.Now()
		if c.ClientID != o.ClientID {
			g.ClientSecret = c.ClientSecret
		}
		return oauth2.StaticTokenSource(t), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	err = handler.Authorize(ctx, &http.Request{URL: s.resourceIn(ctx, c)}, &http.Response{StatusCode: http.StatusUnauthorized, Header: c.header, Body: http.NoBody})
	if err != nil {
		return refusal(err)
	}
	return store.PutTokens(ctx, key, g)
}

// client says who is asking: one that is registered, one that a document describes, or a new one.
func (o *OAuth) client(redirect string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{RedirectURL: redirect, RequestRefreshToken: true, AcceptUnadvertisedIss: true}
	switch described := strings.HasPrefix(o.ClientID, "https://") && o.ClientSecret == "" && o.Issuer == ""; {
	case described:
		config.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: o.ClientID}
	case o.ClientID != "":
		config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: o.ClientID, Issuer: o.Issuer}
		if o.ClientSecret != "" {
			config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: o.ClientSecret}
		}
		return config
	}
	config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
		ClientName: "Stretto", RedirectURIs: []string{redirect}, ResponseTypes: []string{"code"}, GrantTypes: []string{"authorization_code", "refresh_token"},
	}}
	return config
}

// knock connects without a token, for the server to say where to get one.
func (p *peer) knock(ctx context.Context, scope stretto.Scope) (*challenge, error) {
	headers, err := p.server.headersFor(ctx, scope)
	if err != nil {
		return nil, err
	}
	p.setHeaders(headers)
	var heard noTokens
	p.auth = &authorizer{peer: p, source: &heard}
	defer context.AfterFunc(ctx, p.end)()
	c, _, err := p.open()
	if c.retire(errClosed); err != nil && heard.first.Load() == nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return cmp.Or(heard.first.Load(), &challenge{}), nil // some ask for a token only at a call
}

type noTokens struct{ first atomic.Pointer[challenge] }

func (*noTokens) token(context.Context) (string, error) { return "", nil }

func (n *noTokens) renew(_ context.Context, _ string, c *challenge) (string, error) {
	n.first.CompareAndSwap(nil, c)
	return "", ErrLoginNeeded
}

// Logout forgets a scope's tokens, on every worker, without revoking them. If
// there are none, its error wraps [stretto.ErrNotFound].
func (s *Server) Logout(ctx context.Context, scope stretto.Scope) error {
	store, key, err := s.keyFor(ctx, scope)
	if err == nil {
		var found bool
		if found, err = store.DeleteTokens(ctx, key); err == nil && !found {
			err = fmt.Errorf("the login was %w", stretto.ErrNotFound)
		}
	}
	if err != nil {
		return s.wrap(err)
	}
	return nil
}

// Login describes one that is stored.
type Login struct {
	Server string        `json:"server"`
	Scope  stretto.Scope `json:"scope,omitempty"`
	Since  time.Time     `json:"since"`
	// Lapsed says that it has expired or been revoked, as far as any worker has found.
	Lapsed bool `json:"lapsed"`
}

// Logins lists the server's, the oldest first. One that takes no logins has none.
func (s *Server) Logins(ctx context.Context) (logins []Login, _ error) {
	if !s.takesLogins() {
		return nil, nil
	}
	store, err := s.tokenStore()
	var grants []grant
	if err == nil {
		grants, err = sqlstore.AllTokens[grant](ctx, store, s.tokenKey(nil).Server)
	}
	if err != nil {
		return nil, s.wrap(err)
	}
	for _, g := range grants {
		logins = append(logins, Login{s.opts.Name, g.Scope, g.Since, g.Access == "" || g.Refresh == "" && isDue(g.Due)})
	}
	slices.SortFunc(logins, func(a, b Login) int { return a.Since.Compare(b.Since) })
	return logins, nil
}
