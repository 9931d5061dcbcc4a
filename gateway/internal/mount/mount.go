// Package mount serves one protocol's routes of the gateway at a path of the user's choice.
package mount

import (
	"net/http"
	"net/url"
	"strings"
)

// Where the gateway serves each protocol.
const (
	AISDK = "/v1/ai-sdk/chat"
	AGUI  = "/v1/ag-ui"
)

// At passes requests for path, and for what is under it, to the gateway's routes at and under root.
func At(path, root string, gateway http.Handler) http.Handler {
	path = strings.TrimRight(path, "/")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, ok := strings.CutPrefix(r.URL.EscapedPath(), path)
		if !ok || rest != "" && rest[0] != '/' {
			http.NotFound(w, r)
			return
		}
		inner := r.Clone(r.Context())
		inner.URL.RawPath = root + strings.TrimSuffix(rest, "/")
		inner.URL.Path, _ = url.PathUnescape(inner.URL.RawPath) // EscapedPath is always valid
		inner.Pattern = ""                                      // or the gateway would look for any route under it
		gateway.ServeHTTP(w, inner)
	})
}
