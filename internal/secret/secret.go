// Package secret keeps configured credentials out of what Stretto stores and
// logs. The set is process-wide on purpose: a key that one adapter holds can
// come back in any tool's output.
package secret

import (
	"slices"
	"strings"
	"sync"
)

// Shorter values are placeholders such as "ollama", and would blank ordinary words.
const minLength = 8

const redacted = "[redacted]"

var (
	mu      sync.RWMutex
	secrets []string // longest first, so that one that contains another goes whole
)

// Register adds credentials. Of a header value such as "Bearer x", x is added.
func Register(values ...string) {
	mu.Lock()
	defer mu.Unlock()
	for _, v := range values {
		v = strings.TrimSpace(v)
		if scheme, rest, ok := strings.Cut(v, " "); ok && slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
			v = strings.TrimSpace(rest)
		}
		if len(v) >= minLength && !slices.Contains(secrets, v) {
			secrets = append(secrets, v)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
}

// Scrub replaces every registered credential in s.
func Scrub(s string) string {
	mu.RLock()
	defer mu.RUnlock()
	for _, v := range secrets {
		s = strings.ReplaceAll(s, v, redacted)
	}
	return s
}
