package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/stretto/stretto/internal/text"
)

// checkHost keeps out a page whose own name has been pointed at this machine,
// which the browser takes for the same origin.
func (x *exchange) checkHost() error {
	if x.opts.Authorize != nil && x.opts.Token == "" && len(x.opts.AllowedHosts) == 0 {
		return nil // such a page has none of the login's cookies
	}
	name := (&url.URL{Host: x.r.Host}).Hostname()
	if ip, err := netip.ParseAddr(name); err == nil && ip.IsLoopback() || strings.EqualFold(name, "localhost") {
		return nil
	}
	for _, allowed := range x.opts.AllowedHosts {
		if allowed == "*" || strings.EqualFold(allowed, x.r.Host) || strings.EqualFold(strings.Trim(allowed, "[]"), name) {
			return nil
		}
	}
	return refuse(http.StatusForbidden, "the host %q is not one of the gateway's allowed hosts", text.Clip(x.r.Host, 200))
}

// checkOrigin refuses what a browser sends for another site's page, reads
// included. It is why a body's Content-Type need not be checked. Any page may
// link to a public route.
func (x *exchange) checkOrigin(public bool) error {
	origin, site, h := x.r.Header.Get("Origin"), x.r.Header.Get("Sec-Fetch-Site"), x.w.Header()
	h.Add("Vary", "Origin")
	parsed, err := url.Parse(origin)
	switch {
	case site == "same-origin", site == "none":
	case origin == "" && (site == "" || public):
	case origin == "":
		return refuse(http.StatusForbidden, "requests from another site's page are refused")
	case site == "" && err == nil && strings.EqualFold(parsed.Host, x.r.Host):
	case slices.ContainsFunc(x.opts.AllowedOrigins, func(o string) bool { return strings.EqualFold(strings.TrimRight(o, "/"), origin) }):
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
	case x.opts.Token != "" && slices.Contains(x.opts.AllowedOrigins, "*"):
		h.Set("Access-Control-Allow-Origin", "*")
	default:
		return refuse(http.StatusForbidden, "the origin %q is not one of the gateway's allowed origins", text.Clip(origin, 200))
	}
	return nil
}

func (x *exchange) checkToken() error {
	if x.opts.Token == "" {
		return nil
	}
	scheme, token, _ := strings.Cut(x.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refuse(http.StatusUnauthorized, "send the token in the header Authorization: Bearer TOKEN")
	}
	// Digests are compared, so that the time taken does not tell the length either.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(strings.TrimSpace(x.opts.Token)))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || strings.TrimSpace(token) == "" {
		return refuse(http.StatusUnauthorized, "the token is wrong")
	}
	return nil
}
