// Package wire holds what HTTP tools, command tools and MCP servers share
// about talking to another program.
package wire

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/stretto/stretto/internal/secret"
)

// Pooled keeps connections open. When a kept one turns out to be dead, net/http
// sends a request that has an Idempotency-Key again, so it is for reads alone.
var Pooled = transport(false)

// Fresh opens a connection for each request. net/http never repeats a request
// on a new connection, and no stale one can leave a write's outcome in doubt.
var Fresh = transport(true)

func transport(fresh bool) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 32,
		DisableKeepAlives:   fresh,
	}
}

// Cause strips the URL, whose query may hold a credential, from an HTTP client's error.
func Cause(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// URLSecrets returns the password and any credential in the query of a URL.
func URLSecrets(raw string) []string {
	u, err := url.Parse(raw)
	if err != nil {
		return nil
	}
	var secrets []string
	if password, ok := u.User.Password(); ok {
		secrets = append(secrets, password)
	}
	for name, values := range u.Query() {
		for _, value := range values {
			secrets = append(secrets, secret.Among(map[string]string{name: value})...)
		}
	}
	return secrets
}

// IsMedia reports whether models take mediaType as an image or a document.
func IsMedia(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}, mediaType)
}

// Describe is the text that stands for binary data in a result.
func Describe(mediaType string, data []byte) string {
	return fmt.Sprintf("[%s, %d bytes]", mediaType, len(data))
}

// Omit is the text that stands for data that no model takes.
func Omit(mediaType string, data []byte) string {
	return Describe(mediaType+", which cannot be shown", data)
}
