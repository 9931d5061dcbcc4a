package mcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A claim on a refresh that has been seen to stand for this long is a dead worker's.
	claimLife = exchangeTimeout + 10*time.Second
	claimPoll = 50 * time.Millisecond
	// New tokens wait for the store this long, or for saveGrace once the Server is closed.
	saveTimeout = time.Hour
	saveGrace   = 10 * time.Second
)

// grant is a login as it is stored. Fields are only added.
type grant struct {
	ID    string        `json:"id"`
	Scope stretto.Scope `json:"scope,omitempty"`
	Since time.Time     `json:"since"`

	Resource string           `json:"resource"`
	TokenURL string           `json:"token_url"`
	Style    oauth2.AuthStyle `json:"style"`
	ClientID string           `json:"client_id"`
	// ClientSecret is one that came from registering. A configured one is not stored.
	ClientSecret string   `json:"client_secret,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
	// Wanted are scopes that the server has since asked for, which the next login adds.
	Wanted []string `json:"wanted,omitempty"`

	// Access is empty once the login has lapsed.
	Access  string    `json:"access,omitempty"`
	Refresh string    `json:"refresh,omitempty"`
	Due     time.Time `json:"due,omitzero"`
	// Failure is why the last refresh failed.
	Failure string `json:"failure,omitempty"`
}

// tokenKey has the URL in it, so that tokens do not follow a name to another server.
func (s *Server) tokenKey(scope stretto.Scope) sqlstore.TokenKey {
	return sqlstore.TokenKey{Server: fmt.Sprintf("%s.%x", s.opts.Name, sha256.Sum256([]byte(s.resource().String()))), Scope: scope}
}

// loginOf returns the id of a scope's login, or "" for a server that takes none.
func (s *Server) loginOf(ctx context.Context, scope stretto.Scope) (string, error) {
	if !s.takesLogins() {
		return "", nil
	}
	store, err := s.tokenStore()
	if err != nil {
		return "", err
	}
	var g grant
	if _, err = store.Tokens(ctx, s.tokenKey(scope), &g); err == nil && g.ID == "" {
		err = s.needsLogin("there is none")
	}
	return g.ID, err
}

// storedTokens are those of one login. They are read for each request, since
// any worker may replace them. A refresh token may be good for one use, so
// whoever would use it claims it in the store first, and the rest wait.
type storedTokens struct {
	peer *peer
	key  sqlstore.TokenKey

	mu sync.Mutex
	// The claim of this version has been watched for this long, up to then.
	version int64
	watched time.Duration
	looked  time.Time
}

var errLoginChanged = errors.New("its login has just ended or been replaced")

func (t *storedTokens) store() *sqlstore.Store { return t.peer.server.store.Load() }

func (t *storedTokens) read(ctx context.Context) (g grant, _ sqlstore.TokenState, _ error) {
	state, err := t.store().Tokens(ctx, t.key, &g)
	if err == nil && g.ID != t.peer.login {
		return grant{}, state, errLoginChanged
	}
	t.peer.learnt.Learn(g.Access, g.Refresh, g.ClientSecret)
	return g, state, err
}

func (t *storedTokens) token(ctx context.Context) (string, error) { return t.fresh(ctx, "") }

func (t *storedTokens) renew(ctx context.Context, rejected string, c *challenge) (string, error) {
	if !c.tooWeak {
		return t.fresh(ctx, rejected)
	}
	g, state, err := t.read(ctx)
	if err == nil && !state.Claimed { // if it is not noted now, it is at the next call
		g.Wanted = union(g.Wanted, c.scopes)
		_, _ = t.store().SwapTokens(ctx, t.key, state.Version, false, g)
	}
	return "", t.peer.server.needsLogin(c.String())
}

// fresh returns an access token that is neither due nor the rejected one.
func (t *storedTokens) fresh(ctx context.Context, rejected string) (string, error) {
	for waited := false; ; {
		g, state, err := t.read(ctx)
		switch {
		case err != nil:
			return "", err
		case g.Access == "":
			return "", t.peer.server.needsLogin("the last one has lapsed: " + g.Failure)
		case g.Access != rejected && (!isDue(g.Due) || g.Refresh == ""):
			return g.Access, nil
		case g.Refresh == "":
			return "", t.peer.server.needsLogin("its token is no longer good, and it gave none to refresh it with")
		case waited && !state.Claimed && g.Failure != "":
			return "", errors.New("its token cannot be refreshed: " + g.Failure)
		case waited && !state.Claimed:
			return g.Access, nil
		case state.Claimed && !t.abandoned(state.Version):
			waited, err = true, routine.Sleep(ctx, claimPoll)
		default:
			waited, err = true, t.peer.finish(ctx, func() error { return t.refresh(g, state.Version) })
		}
		if errors.Is(err, errClaimLost) {
			waited = false
		} else if err != nil {
			return "", err
		}
	}
}

// abandoned compares no clocks, and counts only time in which the store could be read:
// a worker that cannot save what it got is not a dead one.
func (t *storedTokens) abandoned(version int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if version != t.version {
		t.version, t.watched = version, 0
	} else {
		t.watched += min(time.Since(t.looked), time.Second)
	}
	t.looked = time.Now()
	return t.watched >= t.peer.server.claimLife
}

var errClaimLost = errors.New("another worker came first")

// refresh claims g's refresh token, uses it, and stores what came of that.
// No caller's context can stop it: a token that is used must be replaced.
func (t *storedTokens) refresh(g grant, version int64) error {
	s := t.peer.server
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	version, err := t.store().SwapTokens(ctx, t.key, version, true, g)
	if err != nil {
		return err
	} else if version == 0 {
		return errClaimLost
	}
	// Package oauth2's own refresh cannot name the resource.
	config := clientcredentials.Config{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret, TokenURL: g.TokenURL, AuthStyle: g.Style,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}, "resource": {g.Resource}},
	}
	if g.ClientID == s.opts.OAuth.ClientID {
		config.ClientSecret = s.opts.OAuth.ClientSecret
	}
	used := g.Refresh
	token, err := config.Token(exchanging(ctx))
	if err == nil {
		g.Access, g.Refresh, g.Due, g.Failure = token.AccessToken, token.RefreshToken, dueAt(token), ""
	} else {
		g.Failure = secret.From(t.peer.life).Scrub(refusal(err).Error())
	}
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok && e.ErrorCode == "invalid_grant" {
		g.Access, g.Refresh = "", ""
	}

	defer context.AfterFunc(s.life, func() { time.AfterFunc(saveGrace, cancel) })()
	for {
		saved, err := t.store().SwapTokens(ctx, t.key, version, false, g)
		if err == nil && saved == 0 && g.Failure == "" {
			// This worker was taken for dead. What it got is still better than a used token, or none.
			var now grant
			var state sqlstore.TokenState
			if now, state, err = t.read(ctx); err == nil && (now.Refresh == used || now.Refresh == "") {
				version = state.Version
				continue
			}
		}
		if !errors.Is(err, stretto.ErrUnavailable) || routine.Sleep(ctx, 5*claimPoll) != nil {
			return err
		}
	}
}
