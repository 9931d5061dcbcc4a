package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

// Each user is held to their tenant's conversations, and only managers decide approvals.
func ExampleNew() {
	var agents *client.Client // from client.New

	authorize := func(r *http.Request, a gateway.Access) (gateway.Identity, error) {
		// Here a proxy has done the login. Yours may read a session cookie.
		user, tenant := r.Header.Get("X-User"), r.Header.Get("X-Tenant")
		switch {
		case user == "":
			return gateway.Identity{}, gateway.ErrUnauthenticated
		case a.Action == gateway.Decide && r.Header.Get("X-Role") != "manager":
			return gateway.Identity{}, fmt.Errorf("%w: only managers decide", gateway.ErrForbidden)
		}
		return gateway.Identity{Name: user, Scope: stretto.Scope{"tenant": tenant}}, nil
	}

	mux := http.NewServeMux()
	mux.Handle("/agents/", gateway.New(agents, gateway.Options{Authorize: authorize}))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/agents/v1/conversations", nil))
	fmt.Print(w.Body)
	// Output: {"type":"about:blank","title":"Unauthorized","status":401,"detail":"not signed in"}
}
