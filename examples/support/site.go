package main

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

var users = []string{"customer@acme", "manager@acme", "customer@globex", "manager@globex"}

type userKey struct{}

// site serves the API and the console at /agents/. Passwords are by user.
func site(agents *client.Client, passwords map[string]string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/agents/", gateway.New(agents, gateway.Options{Authorize: authorize}))
	return login(passwords, mux)
}

// authorize holds customers to their own conversations, and a manager to their shop's.
func authorize(r *http.Request, a gateway.Access) (gateway.Identity, error) {
	user, _ := r.Context().Value(userKey{}).(string)
	name, tenant, signedIn := strings.Cut(user, "@")
	if !signedIn {
		return gateway.Identity{}, gateway.ErrUnauthenticated
	}
	who := gateway.Identity{Name: user, Scope: stretto.Scope{"tenant": tenant}, Agents: []string{"support"}}
	allowed := []gateway.Action{gateway.Read, gateway.List, gateway.Describe, gateway.Cancel}
	if name == "manager" {
		allowed = append(allowed, gateway.Decide, gateway.ReadUsage)
	} else {
		who.Scope["customer"], allowed = name, append(allowed, gateway.Send)
	}
	if !slices.Contains(allowed, a.Action) {
		return gateway.Identity{}, gateway.ErrForbidden
	}
	return who, nil
}

// login stands for the one that your site already has.
func login(passwords map[string]string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, given, _ := r.BasicAuth()
		password, known := passwords[user]
		if !known || subtle.ConstantTimeCompare([]byte(given), []byte(password)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
			http.Error(w, "sign in first", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
	})
}
