package mcp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/oauthtest"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
)

var codec = converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})

// person is a browser that logs in to the account of that name.
type person string

func (person) RedirectURL(string) (string, error) { return "http://127.0.0.1/callback", nil }

func (p person) Visit(ctx context.Context, page string) (url.Values, error) {
	back, err := oauthtest.Approve(ctx, page, string(p))
	if err != nil {
		return nil, err
	}
	return back.Query(), nil
}

// fleet is workers that share a store and a protected server.
type fleet struct {
	*testing.T
	remote  *oauthtest.Server
	connect func() (*store.Store, error)
}

func newFleet(t *testing.T) fleet {
	path := filepath.Join(t.TempDir(), "store.db")
	return fleet{t, oauthtest.New(t), func() (*store.Store, error) { return sqlite.Open(t.Context(), path, sqlite.Options{Codec: codec}) }}
}

func onEachStore(t *testing.T, test func(f fleet)) {
	t.Run("sqlite", func(t *testing.T) { test(newFleet(t)) })
	t.Run("postgres", func(t *testing.T) {
		url, err := pgtest.Require(t).NewDatabase(t.Context())
		require.NoError(t, err)
		test(fleet{t, oauthtest.New(t), func() (*store.Store, error) { return postgres.Open(t.Context(), url, postgres.Options{Codec: codec}) }})
	})
}

func (f fleet) worker(oauth OAuth, per ...string) *Server {
	st, err := f.connect()
	require.NoError(f, err)
	f.Cleanup(func() { st.Close() })
	s := open(f.T, Options{URL: f.remote.URL, OAuth: &oauth, Per: per})
	s.UseStore(st)
	return s
}

func (f fleet) loggedIn(oauth OAuth) *Server {
	s := f.worker(oauth)
	require.NoError(f, s.Login(f.Context(), nil, person("first")))
	f.answers(s, "first")
	return s
}

func (f fleet) answers(s *Server, account string, scope ...string) {
	f.Helper()
	assert.Equal(f, account+" Bearer *", mustAsk(as(f.T, scope...), f.T, s, "whoami"))
}

func (f fleet) fails(s *Server, scope ...string) error {
	_, err := ask(as(f.T, scope...), s, "whoami")
	require.Error(f, err)
	assert.NotErrorIs(f, err, stretto.ErrOutcomeUnknown)
	for _, issued := range append(f.remote.State().Issued, oauthtest.ClientSecret) {
		assert.NotContains(f, err.Error(), issued)
	}
	return err
}

// holdRefresh makes the next refresh wait at the authorization server.
func (f fleet) holdRefresh() (arrived chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	f.remote.Change(func(s *oauthtest.State) {
		s.BeforeRefresh = func() int {
			if !once.Swap(true) {
				close(arrived)
				<-released
			}
			return 0
		}
	})
	f.remote.Expire()
	release = sync.OnceFunc(func() { close(released) })
	f.Cleanup(release)
	return arrived, release
}

func TestWorkersShareALoginAndUseEachRefreshTokenOnce(t *testing.T) {
	onEachStore(t, func(f fleet) {
		workers := []*Server{f.loggedIn(OAuth{}), f.worker(OAuth{}), f.worker(OAuth{})}
		const rounds, each = 5, 4
		for range rounds {
			f.remote.Expire()
			var calls sync.WaitGroup
			for i := range each * len(workers) {
				calls.Go(func() {
					text, err := ask(as(f.T), workers[i%len(workers)], "whoami")
					assert.Equal(f, "first Bearer *<nil>", fmt.Sprint(text, err))
				})
			}
			calls.Wait()
		}
		state := f.remote.State()
		assert.Equal(f, []int{rounds, 0, 1 + rounds*each*len(workers)}, []int{state.Refreshes, state.Reuses, state.Calls})

		logins, err := workers[1].Logins(f.Context())
		require.NoError(f, err)
		assert.Len(f, logins, 1)
		require.NoError(f, workers[1].Logout(f.Context(), nil))
		assert.ErrorIs(f, f.fails(workers[2]), ErrLoginNeeded)
		assert.ErrorIs(f, workers[1].Logout(f.Context(), nil), stretto.ErrNotFound)
	})
}

func TestEachScopeHasItsOwnLogin(t *testing.T) {
	f := newFleet(t)
	s, other := f.worker(OAuth{}, "user"), f.worker(OAuth{}, "user")
	require.NoError(t, other.Login(t.Context(), stretto.Scope{"user": "1"}, person("first")))
	f.answers(s, "first", "user", "1", "tenant", "any")
	assert.ErrorContains(t, f.fails(s, "user", "2"), "stretto mcp login s --scope user=USER")
	assert.ErrorContains(t, other.Login(t.Context(), stretto.Scope{"user": "2"}, person("nobody")), "access_denied")
	require.NoError(t, other.Login(t.Context(), stretto.Scope{"user": "2"}, person("second")))
	f.answers(s, "second", "user", "2")
	f.answers(s, "first", "user", "1")

	require.NoError(t, other.Login(t.Context(), stretto.Scope{"user": "1"}, person("third")))
	f.answers(s, "third", "user", "1") // which the server refuses on the first one's session
	for _, scope := range []stretto.Scope{nil, {"user": "1", "tenant": "a"}} {
		assert.ErrorIs(t, s.Login(t.Context(), scope, person("x")), stretto.ErrInvalid)
	}

	f.remote = oauthtest.New(t)
	assert.ErrorContains(t, f.fails(f.worker(OAuth{}, "user"), "user", "1"), "there is none", "tokens do not follow the name to another URL")
}

func TestATokenIsRefreshedBeforeItExpires(t *testing.T) {
	f := newFleet(t)
	f.remote.Change(func(s *oauthtest.State) { s.Lifetime = -1 })
	s := f.worker(OAuth{ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret})
	require.NoError(t, s.Login(t.Context(), nil, person("first")))
	var requests atomic.Int32
	f.remote.Change(func(s *oauthtest.State) { s.Lifetime, s.BeforeRefresh = 0, func() int { requests.Add(1); return 0 } })
	f.answers(s, "first")
	assert.EqualValues(t, 1, requests.Load(), "the way to authenticate is not found by sending it twice")

	var stored map[string]any
	_, err := s.store.Load().Tokens(t.Context(), s.tokenKey(nil), &stored)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(stored), oauthtest.ClientSecret)
}

func TestARefreshOutlivesItsCaller(t *testing.T) {
	f := newFleet(t)
	s := f.loggedIn(OAuth{})
	arrived, release := f.holdRefresh()
	ctx, cancel := context.WithCancel(as(t))
	go func() { <-arrived; cancel() }()
	_, err := ask(ctx, s, "whoami")
	require.ErrorIs(t, err, context.Canceled)
	release()
	require.NoError(t, s.Close())
	f.answers(f.worker(OAuth{}), "first")
	assert.Equal(t, 1, f.remote.State().Refreshes)
}

func TestADeadWorkersClaimIsTakenOver(t *testing.T) {
	onEachStore(t, func(f fleet) {
		s := f.worker(OAuth{})
		s.claimLife = 3 * claimPoll
		require.NoError(f, s.Login(f.Context(), nil, person("first")))
		var g grant
		state, err := s.store.Load().Tokens(f.Context(), s.tokenKey(nil), &g)
		require.NoError(f, err)
		for _, won := range []bool{true, false} {
			version, err := s.store.Load().SwapTokens(f.Context(), s.tokenKey(nil), state.Version, true, g)
			require.NoError(f, err)
			assert.Equal(f, won, version != 0)
		}
		f.remote.Expire()
		f.answers(s, "first")
	})
}

func TestNewTokensWaitOutAnOutageOfTheStore(t *testing.T) {
	pg := pgtest.Require(t)
	url, err := pg.NewDatabase(t.Context())
	require.NoError(t, err)
	f := fleet{t, oauthtest.New(t), func() (*store.Store, error) { return postgres.Open(t.Context(), url, postgres.Options{Codec: codec}) }}
	s := f.loggedIn(OAuth{})
	arrived, release := f.holdRefresh()
	asked := make(chan struct{})
	go func() { defer close(asked); _, _ = ask(as(t), s, "whoami") }() // it may meet the outage itself
	<-arrived
	require.NoError(t, pg.Stop())
	release()
	require.NoError(t, pg.Start())
	<-asked
	f.answers(f.worker(OAuth{}), "first")
	assert.Equal(t, 1, f.remote.State().Refreshes)
}

func TestARefreshCannotUndoALogout(t *testing.T) {
	f := newFleet(t)
	s := f.loggedIn(OAuth{})
	arrived, release := f.holdRefresh()
	go func() {
		<-arrived
		assert.NoError(t, s.Logout(t.Context(), nil))
		release()
	}()
	_ = f.fails(s)
	logins, err := s.Logins(t.Context())
	require.NoError(t, err)
	assert.Empty(t, logins)
}

func TestAnOutageCostsOnlyCallsAndARevocationTheLogin(t *testing.T) {
	f := newFleet(t)
	s := f.loggedIn(OAuth{})
	f.remote.Change(func(s *oauthtest.State) { s.BeforeRefresh = func() int { return http.StatusBadGateway } })
	f.remote.Expire()
	assert.ErrorContains(t, f.fails(s), "cannot be refreshed: the authorization server answers 502 Bad Gateway")
	f.remote.Change(func(s *oauthtest.State) { s.BeforeRefresh = nil })
	for _, err := ask(as(t), s, "whoami"); err != nil; _, err = ask(as(t), s, "whoami") {
		require.ErrorContains(t, err, "502", "only a refresh that was already under way may fail")
	}

	f.remote.Revoke()
	for range 2 { // the first may meet a token that was got just before
		assert.ErrorIs(t, f.fails(s), ErrLoginNeeded)
	}
	before := f.remote.State().Refreshes
	assert.ErrorContains(t, f.fails(s), "lapsed: the authorization server answers invalid_grant")
	assert.Equal(t, before, f.remote.State().Refreshes)
	logins, err := s.Logins(t.Context())
	require.NoError(t, err)
	assert.True(t, logins[0].Lapsed)
	require.NoError(t, s.Login(t.Context(), nil, person("first")))
	f.answers(s, "first")
}

func TestAServerThatTakesNoTokenDoesNotUseThemUp(t *testing.T) {
	f := newFleet(t)
	s := f.loggedIn(OAuth{})
	f.remote.Change(func(s *oauthtest.State) { s.Deaf = true })
	for range 20 {
		assert.ErrorContains(t, f.fails(s), "it turns the token down")
	}
	assert.Less(t, f.remote.State().Refreshes, 6)
}

func TestTheNextLoginAsksForTheScopesThatACallLacked(t *testing.T) {
	f := newFleet(t)
	s := f.loggedIn(OAuth{})
	f.remote.Change(func(s *oauthtest.State) { s.Needs = "write" })
	assert.ErrorContains(t, f.fails(s), `it wants the OAuth scopes "write"`)
	require.NoError(t, f.worker(OAuth{}).Login(t.Context(), nil, person("first")))
	f.answers(s, "first")
	f.remote.Change(func(s *oauthtest.State) { s.Needs = "read" })
	f.answers(s, "first")
}

func TestClientCredentialsNeedNoLoginAndNoStore(t *testing.T) {
	f := newFleet(t)
	client := func(change func(*OAuth)) *Server {
		oauth := OAuth{ClientCredentials: true, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}
		change(&oauth)
		return open(t, Options{URL: f.remote.URL, OAuth: &oauth})
	}
	s := client(func(*OAuth) {})
	f.answers(s, oauthtest.ClientID)
	f.answers(s, oauthtest.ClientID)
	assert.Len(t, f.remote.State().Issued, 1)
	f.remote.Expire()
	f.answers(s, oauthtest.ClientID)
	f.remote.Change(func(s *oauthtest.State) { s.Needs = "write" })
	f.answers(s, oauthtest.ClientID)
	assert.Equal(t, 4, f.remote.State().Calls)

	assert.ErrorContains(t, f.fails(client(func(o *OAuth) { o.Scopes = []string{"read"} })), `"write"`)
	f.answers(client(func(o *OAuth) { o.TokenURL = strings.TrimSuffix(f.remote.URL, "mcp") + "token" }), oauthtest.ClientID)
	assert.ErrorContains(t, f.fails(client(func(o *OAuth) { o.ClientSecret = "the-wrong-secret" })), "invalid_client not [redacted]")
	assert.ErrorContains(t, s.Login(t.Context(), nil, person("x")), "nobody logs in")
}

func TestAServerMayGoByItsOriginButNotByAnothersName(t *testing.T) {
	for path, accepted := range map[string]bool{"": true, "/": true, "/mcp/": true, "/other": false} {
		f := newFleet(t)
		f.remote.Change(func(s *oauthtest.State) { s.Resource = strings.TrimSuffix(f.remote.URL, "/mcp") + path })
		machine := f.worker(OAuth{ClientCredentials: true, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret})
		if !accepted {
			assert.Error(t, f.worker(OAuth{}).Login(t.Context(), nil, person("first")))
			assert.ErrorContains(t, f.fails(machine), "/other")
			continue
		}
		s := f.loggedIn(OAuth{})
		f.remote.Expire()
		f.answers(s, "first")
		f.answers(machine, oauthtest.ClientID)
	}
}

func TestTokensAreNotKeptInTheClear(t *testing.T) {
	f, path := newFleet(t), filepath.Join(t.TempDir(), "store.db")
	f.connect = func() (*store.Store, error) { return sqlite.Open(t.Context(), path) }
	assert.ErrorIs(t, f.worker(OAuth{}).Login(t.Context(), nil, person("first")), sqlstore.ErrNoCodec)
	assert.Empty(t, f.remote.State().Issued, "nobody is asked to log in for nothing")
	assert.ErrorContains(t, f.fails(open(t, Options{URL: f.remote.URL, OAuth: &OAuth{}})), "UseStore")
}

func TestBadOAuthOptionsAreRefused(t *testing.T) {
	for want, oauth := range map[string]OAuth{
		"need a client id":            {ClientCredentials: true},
		"either a client secret":      {ClientCredentials: true, ClientID: "c"},
		"only for client credentials": {ClientID: "c", PrivateKey: "k"},
		"key in PEM":                  {ClientCredentials: true, ClientID: "c", PrivateKey: "k"},
		"redirect URL must start":     {RedirectURL: "localhost:1"},
	} {
		_, err := New(Options{Name: "s", URL: "https://example.com", OAuth: &oauth})
		assert.ErrorContains(t, err, want)
	}
}
