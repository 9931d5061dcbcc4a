// Package oauthtest runs an MCP server behind a strict OAuth 2.1 authorization
// server, for tests. Refresh tokens rotate, and using one twice ends its login.
package oauthtest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

// ClientID and ClientSecret are those of a client that is already registered.
const (
	ClientID     = "registered"
	ClientSecret = "registered-client-secret"
)

// Server has one tool, whoami, which answers with the account and its access token.
type Server struct {
	// URL is the MCP endpoint.
	URL  string
	root string

	mu      sync.Mutex
	state   State
	clients map[string]string
	codes   map[string]url.Values
	access  map[string]*login
	refresh map[string]*login
}

// State is what a test can see and change.
type State struct {
	Calls, Refreshes, Reuses int
	// Issued has every token and secret.
	Issued []string
	// Lifetime is the seconds that new tokens say they last. Zero means an hour.
	Lifetime int
	// Needs is an OAuth scope that calls take.
	Needs string
	// Resource is what the server calls itself, if not its URL.
	Resource string
	// Deaf turns every token down.
	Deaf bool
	// BeforeRefresh, if set, runs first, and may return a status to fail with.
	BeforeRefresh func() int
}

type login struct {
	account, client, scope, refresh string
	revoked                         bool
}

// New starts a server for the length of a test.
func New(t testing.TB) *Server {
	s := &Server{clients: map[string]string{ClientID: ClientSecret}, codes: map[string]url.Values{}, access: map[string]*login{}, refresh: map[string]*login{}}
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(func() { site.CloseClientConnections(); site.Close() })
	s.root, s.URL = site.URL, site.URL+"/mcp"
	mux.HandleFunc("GET /resource", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, object{"resource": cmp.Or(s.State().Resource, s.URL), "authorization_servers": []string{s.root}, "scopes_supported": []string{"read"}})
	})
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, object{
			"issuer": s.root, "authorization_endpoint": s.root + "/authorize", "token_endpoint": s.root + "/token",
			"registration_endpoint": s.root + "/register", "code_challenge_methods_supported": []string{"S256"},
		})
	})
	mux.HandleFunc("POST /register", s.register)
	mux.HandleFunc("GET /authorize", s.authorize)
	mux.HandleFunc("POST /token", s.token)
	mux.Handle("/mcp", s.protected())
	return s
}

// Change lets fn see and change the state, and returns a copy of it.
func (s *Server) Change(fn func(*State)) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn(&s.state)
	return s.state
}

// State returns a copy.
func (s *Server) State() State { return s.Change(func(*State) {}) }

// Expire ends every access token.
func (s *Server) Expire() { s.Change(func(*State) { clear(s.access) }) }

// Revoke ends every login.
func (s *Server) Revoke() { s.Change(func(*State) { clear(s.access); clear(s.refresh) }) }

// Approve is a person who logs in on a page. It returns where their browser is sent.
func Approve(ctx context.Context, page, account string) (*url.URL, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, page+"&account="+url.QueryEscape(account), nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return resp.Location()
}

type object = map[string]any

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *Server) issue() string {
	s.state.Issued = append(s.state.Issued, rand.Text())
	return s.state.Issued[len(s.state.Issued)-1]
}

func (s *Server) register(w http.ResponseWriter, _ *http.Request) {
	s.Change(func(*State) {
		id := rand.Text()
		s.clients[id] = s.issue()
		answer(w, http.StatusCreated, object{"client_id": id, "client_secret": s.clients[id], "token_endpoint_auth_method": "client_secret_post"})
	})
}

// authorize refuses the account "nobody".
func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	back := url.Values{"state": {asked.Get("state")}, "error": {"access_denied"}}
	if asked.Get("account") != "nobody" {
		s.Change(func(*State) {
			back = url.Values{"state": back["state"], "code": {s.issue()}}
			s.codes[back.Get("code")] = asked
		})
	}
	http.Redirect(w, r, asked.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
}

// token takes a client's secret only in the body.
func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	grant, client := r.FormValue("grant_type"), r.FormValue("client_id")
	if before := s.State().BeforeRefresh; before != nil && grant == "refresh_token" {
		if status := before(); status != 0 {
			http.Error(w, "<html>down</html>", status)
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var l *login
	switch asked := s.codes[r.FormValue("code")]; {
	case s.clients[client] == "" || s.clients[client] != r.FormValue("client_secret"):
		answer(w, http.StatusUnauthorized, object{"error": "invalid_client", "error_description": "not " + r.FormValue("client_secret")})
		return
	case r.FormValue("resource") != cmp.Or(s.state.Resource, s.URL):
		answer(w, http.StatusBadRequest, object{"error": "invalid_target"})
		return
	case grant == "client_credentials":
		l = &login{account: client, scope: r.FormValue("scope")}
	case grant == "authorization_code" && asked.Get("client_id") == client && asked.Get("redirect_uri") == r.FormValue("redirect_uri") &&
		asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")):
		l = &login{account: asked.Get("account"), client: client, scope: asked.Get("scope")}
		delete(s.codes, r.FormValue("code"))
	case grant == "refresh_token":
		s.state.Refreshes++
		if l = s.refresh[r.FormValue("refresh_token")]; l != nil && l.refresh != r.FormValue("refresh_token") {
			s.state.Reuses, l.revoked = s.state.Reuses+1, true
		}
	}
	if l == nil || l.revoked || l.client != "" && l.client != client {
		answer(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "not " + r.FormValue("refresh_token")})
		return
	}
	access := s.issue()
	tokens := object{"access_token": access, "token_type": "Bearer", "expires_in": cmp.Or(s.state.Lifetime, 3600)}
	if s.access[access] = l; l.client != "" {
		l.refresh = s.issue()
		tokens["refresh_token"] = l.refresh
		s.refresh[l.refresh] = l
	}
	answer(w, http.StatusOK, tokens)
}

// protected is the MCP SDK's server and its check of tokens, which ties a session to an account.
func (s *Server) protected() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "protected"}, nil)
	server.AddTool(&mcp.Tool{Name: "whoami", InputSchema: object{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.Change(func(state *State) { state.Calls++ })
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Extra.TokenInfo.UserID + " " + req.Extra.Header.Get("Authorization")}}}, nil
	})
	sessions := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	verify := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l := s.access[token]; l != nil && !l.revoked && !s.state.Deaf {
			return &auth.TokenInfo{UserID: l.account, Scopes: strings.Fields(l.scope)}, nil
		}
		return nil, auth.ErrInvalidToken
	}
	options := &auth.RequireBearerTokenOptions{ResourceMetadataURL: s.root + "/resource", AllowMissingExpiration: true}
	return auth.RequireBearerToken(verify, options)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if needs := s.State().Needs; needs != "" && isCall(r) && !slices.Contains(auth.TokenInfoFromContext(r.Context()).Scopes, needs) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q, resource_metadata=%q`, needs, options.ResourceMetadataURL))
			w.WriteHeader(http.StatusForbidden)
			return
		}
		sessions.ServeHTTP(w, r)
	}))
}

func isCall(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(`"tools/call"`))
}
