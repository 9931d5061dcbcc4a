package main

import (
	"context"
	"crypto/subtle"
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

const manager = "manager"

type userKey struct{}

// site serves the API and the console at /agents/. Passwords are by user.
func site(agents *client.Client, passwords map[string]string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/agents/", gateway.New(agents, gateway.Options{Authorize: authorize}))
	return login(passwords, mux)
}

// authorize lets customers talk, each in their own scope, and the manager read and decide.
func authorize(r *http.Request, a gateway.Access) (gateway.Identity, error) {
	user, _ := r.Context().Value(userKey{}).(string)
	if user == "" {
		return gateway.Identity{}, gateway.ErrUnauthenticated
	}
	who := gateway.Identity{Name: user}
	if user != manager {
		who.Scope = stretto.Scope{"customer": user}
	}
	allowed := false
	switch a.Action {
	case gateway.Read, gateway.List, gateway.Describe, gateway.Cancel:
		allowed = true
	case gateway.Send:
		allowed = user != manager
	case gateway.Decide:
		allowed = user == manager
	}
	if !allowed {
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
