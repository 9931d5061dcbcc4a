package gateway

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// These tests use a route that needs no client. Those on a real stack are in tests/gateway.
const plainRoute = "/v1/deployment"

func ask(h http.Handler, method, url string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, url, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func letIn(*http.Request, Access) (Identity, error) { return Identity{}, nil }

func TestForeignHostsAreRefusedUnlessConfigured(t *testing.T) {
	named := Options{AllowedHosts: []string{"Agents.example", "other.example:8443"}}
	for _, c := range []struct {
		opts   Options
		host   string
		status int
	}{
		{Options{}, "localhost:8420", 200},
		{Options{}, "127.0.0.1", 200},
		{Options{}, "[::1]:8420", 200},
		{Options{}, "agents.example", 403},
		{Options{}, "localhost.agents.example", 403},
		{Options{}, "127.0.0.1.agents.example", 403},
		{Options{Token: "t"}, "agents.example", 403},
		{Options{Token: "t", Authorize: letIn}, "agents.example", 403},
		{Options{Authorize: letIn}, "agents.example", 200},
		{Options{Authorize: letIn, AllowedHosts: named.AllowedHosts}, "third.example", 403},
		{named, "agents.example:9000", 200},
		{named, "other.example:8443", 200},
		{named, "other.example:9000", 403},
		{named, "localhost", 200},
		{Options{AllowedHosts: []string{"*"}}, "agents.example", 200},
	} {
		for _, path := range []string{plainRoute, "/"} {
			w := ask(New(nil, c.opts), "GET", "http://"+c.host+path, "Authorization", "Bearer t")
			assert.Equal(t, c.status, w.Code, "%s%s with %+v", c.host, path, c.opts)
		}
	}
}

func TestOtherOriginsAreRefusedUnlessConfigured(t *testing.T) {
	const app = "https://app.example"
	quiet := slog.New(slog.DiscardHandler)
	for _, c := range []struct {
		opts               Options
		path, origin, site string
		status             int
		allowed            string
	}{
		{Options{}, plainRoute, "http://localhost:8420", "", 200, ""},
		{Options{}, plainRoute, "https://behind-a-proxy.example", "same-origin", 200, ""},
		{Options{}, plainRoute, "http://localhost:3000", "", 403, ""},
		{Options{}, plainRoute, "https://localhost:8420", "cross-site", 403, ""},
		{Options{}, plainRoute, "null", "", 403, ""},
		{Options{}, plainRoute, "", "cross-site", 403, ""},
		{Options{}, plainRoute, "", "same-site", 403, ""},
		{Options{}, "/", "", "cross-site", 200, ""},
		{Options{Authorize: letIn}, plainRoute, app, "cross-site", 403, ""},
		{Options{AllowedOrigins: []string{app + "/"}}, plainRoute, app, "cross-site", 200, app},
		{Options{AllowedOrigins: []string{app}}, plainRoute, app + ".example", "cross-site", 403, ""},
		{Options{AllowedOrigins: []string{"*"}, Logger: quiet}, plainRoute, app, "cross-site", 403, ""},
		{Options{AllowedOrigins: []string{"*"}, Token: "t"}, plainRoute, app, "cross-site", 200, "*"},
	} {
		w := ask(New(nil, c.opts), "GET", "http://localhost:8420"+c.path, "Origin", c.origin, "Sec-Fetch-Site", c.site, "Authorization", "Bearer t")
		assert.Equal(t, c.status, w.Code, "%+v", c)
		assert.Equal(t, c.allowed, w.Header().Get("Access-Control-Allow-Origin"), "%+v", c)
	}
}

func TestAPreflightNeedsNoToken(t *testing.T) {
	h := New(nil, Options{Token: "t", AllowedOrigins: []string{"https://app.example"}})
	w := ask(h, "OPTIONS", "http://localhost/v1/conversations/a/focus", "Origin", "https://app.example", "Access-Control-Request-Headers", "authorization")
	assert.Equal(t, http.StatusNoContent, w.Code)
	assert.Equal(t, "PUT, DELETE", w.Header().Get("Access-Control-Allow-Methods"))
	assert.Equal(t, "authorization", w.Header().Get("Access-Control-Allow-Headers"))
}

func TestEveryRouteButThePublicOnesNeedsTheToken(t *testing.T) {
	const token = "correct-horse-battery"
	h := New(nil, Options{Token: token})
	var public []string
	for _, rt := range routes {
		if rt.action == "" {
			public = append(public, rt.path)
			continue
		}
		url := "http://localhost" + strings.NewReplacer("{", "", "}", "").Replace(rt.path)
		for _, header := range []string{"", "Bearer", "Bearer " + token[1:], "Bearer " + token + "x", "Basic " + token, token} {
			w := ask(h, rt.method, url, "Authorization", header)
			assert.Equal(t, http.StatusUnauthorized, w.Code, "%s %s with %q", rt.method, rt.path, header)
			assert.Contains(t, w.Header().Get("WWW-Authenticate"), "Bearer")
		}
	}
	assert.ElementsMatch(t, []string{"/", "/assets/{file}", "/healthz", "/openapi.json", "/openapi.yaml"}, public)
	assert.Equal(t, http.StatusOK, ask(h, "GET", "http://localhost"+plainRoute, "Authorization", "bearer "+token).Code)
	assert.NotContains(t, secret.Scrub("it is "+token), token)
	runtime.KeepAlive(h)
}

func TestTheLoginsErrorPicksTheStatusAndOnlyKnownOnesAreShown(t *testing.T) {
	for err, status := range map[error]int{
		ErrUnauthenticated: 401, ErrForbidden: 403, stretto.ErrNotFound: 404, stretto.ErrUnavailable: 503,
		errors.New("the directory said no"): 403,
	} {
		var log strings.Builder
		h := New(nil, Options{
			Authorize: func(*http.Request, Access) (Identity, error) { return Identity{}, err },
			Logger:    slog.New(slog.NewTextHandler(&log, nil)),
		})
		w := ask(h, "GET", plainRoute)
		assert.Equal(t, status, w.Code)
		assert.Equal(t, statusOf(err) != 0, strings.Contains(w.Body.String(), err.Error()), "shown: %v", err)
		assert.Equal(t, statusOf(err) == 0, strings.Contains(log.String(), err.Error()), "logged: %v", err)
	}
}

func TestItWorksWhereverItIsMounted(t *testing.T) {
	var tenant string
	h := New(nil, Options{Authorize: func(r *http.Request, _ Access) (Identity, error) {
		tenant = r.PathValue("tenant")
		return Identity{}, nil
	}})
	inner := http.NewServeMux()
	inner.Handle("/agents/", h)
	mux := http.NewServeMux()
	mux.Handle("/agents/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/slash/", http.StripPrefix("/slash/", h))
	mux.Handle("/outer/", http.StripPrefix("/outer", inner))
	mux.Handle("GET /rest/{path...}", h)
	mux.Handle("/t/{tenant}/", h)
	for _, prefix := range []string{"/agents", "/stripped", "/slash", "/outer/agents", "/rest", "/t/acme"} {
		for path, contentType := range map[string]string{
			"/": "text/html", "/assets/main.js": "text/javascript", "/openapi.json": "application/json", "/openapi.yaml": "application/yaml",
			plainRoute: "application/json", "/nothing": "application/problem+json", "/assets/tsconfig.json": "application/problem+json",
		} {
			assert.Contains(t, ask(mux, "GET", prefix+path).Header().Get("Content-Type"), contentType, prefix+path)
		}
	}
	assert.Equal(t, "acme", tenant)

	w := ask(http.StripPrefix("/bare", h), "GET", "/bare")
	assert.Equal(t, http.StatusTemporaryRedirect, w.Code)
	assert.Equal(t, "./bare/", w.Header().Get("Location"))
}
