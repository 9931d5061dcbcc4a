// Package secret keeps configured credentials out of what Stretto stores and logs.
//
// A credential belongs to whatever was given it, such as a model or an MCP server,
// which keeps it in a [Set]. A step or a call carries in its context the sets that
// concern it, so a word that is a credential to one agent or tenant is a word to the rest.
package secret

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// Shorter values are placeholders such as "ollama", and would blank ordinary words.
	minLength = 8
	// A set remembers this many of the latest that it has learnt, since tokens rotate.
	maxLearnt = 256

	redacted = "[redacted]"
)

// Set is credentials, and other sets that it includes. Nil is the empty one.
type Set struct {
	values []string
	parts  []*Set
	// memory, if set, learns whatever this one does, and outlives it.
	memory   *Set
	released atomic.Bool
	local    atomic.Bool // it includes the [Environment]

	mu     sync.Mutex
	learnt []entry // the latest last
	held   []string
}

// entry is a credential or a set.
type entry struct {
	value string
	set   *Set
}

// New returns a set of credentials. Of a header value such as "Bearer x", it has x.
func New(values ...string) *Set {
	s := &Set{values: clean(values)}
	markVariables(s.values)
	return s
}

func clean(values []string) (cleaned []string) {
	for _, v := range values {
		v = strings.TrimSpace(v)
		if scheme, rest, ok := strings.Cut(v, " "); ok && slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
			v = strings.TrimSpace(rest)
		}
		if len(v) >= minLength {
			cleaned = append(cleaned, v)
		}
	}
	return cleaned
}

var credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|credential|cookie|signature`)

// Among picks the credentials out of headers or variables: those whose names suggest
// one, and those taken from a [Variable]. The rest are words like "application/json".
func Among(named map[string]string) (values []string) {
	variables := variableValues()
	for name, value := range named {
		if credentialName.MatchString(name) {
			values = append(values, value)
		}
		for _, v := range variables {
			if strings.Contains(value, v) {
				values = append(values, v)
			}
		}
	}
	return values
}

// Release empties the set, for all who include it.
func (s *Set) Release() { s.released.Store(true) }

// Learn adds credentials that have turned up at run time.
func (s *Set) Learn(values ...string) {
	for _, v := range clean(values) {
		s.learn(entry{value: v})
	}
}

// Hold keeps the credentials of own, which came from [New], in s even once own is
// released: a server may be closed between a call's answer and its blanking.
func (s *Set) Hold(own *Set) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held = append(s.held, own.values...)
	}
}

func (s *Set) learn(e entry) {
	for ; s != nil; s = s.memory {
		s.mu.Lock()
		s.learnt = append(slices.DeleteFunc(s.learnt, func(old entry) bool { return old == e || old.set.gone() }), e)
		s.learnt = slices.Delete(s.learnt, 0, max(0, len(s.learnt)-maxLearnt))
		s.mu.Unlock()
	}
}

func (s *Set) gone() bool { return s != nil && s.released.Load() }

// Values returns the set's credentials as they are now, with the process's own.
func (s *Set) Values() Values {
	all := processValues(s.collect(nil))
	slices.SortFunc(all, func(a, b string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a, b)
	})
	return slices.Compact(all)
}

func (s *Set) collect(all []string) []string {
	if s == nil || s.gone() {
		return all
	}
	if s == Environment || s.local.Load() {
		all = append(all, variableValues()...)
	}
	all = append(all, s.values...)
	for _, part := range s.parts {
		all = part.collect(all)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all = append(all, s.held...)
	for _, e := range s.learnt {
		if all = e.set.collect(all); e.set == nil {
			all = append(all, e.value)
		}
	}
	return all
}

// Scrub replaces each of the set's credentials in text.
func (s *Set) Scrub(text string) string { return s.Values().Scrub(text) }

// Hide returns err, which may be nil, with its text scrubbed.
func (s *Set) Hide(err error) error {
	if err == nil {
		return nil
	}
	return hidden{err, s.Scrub(err.Error())}
}

type hidden struct {
	cause error
	text  string
}

func (h hidden) Error() string { return h.text }
func (h hidden) Unwrap() error { return h.cause }

// Values are credentials, the longest first, so that one that contains another goes whole.
type Values []string

// Scrub replaces each of them in s.
func (vs Values) Scrub(s string) string {
	for _, v := range vs {
		s = strings.ReplaceAll(s, v, redacted)
	}
	return s
}

type contextKey struct{}

// With returns a context whose work s concerns.
func With(ctx context.Context, s *Set) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// From returns the set that concerns ctx's work.
func From(ctx context.Context) *Set {
	s, _ := ctx.Value(contextKey{}).(*Set)
	return s
}

// Use says that own, which came from [New], is used for ctx's work. That reaches
// the worker through any wrapper. The context that it returns has a set in any case.
func Use(ctx context.Context, own *Set) context.Context {
	if From(ctx) == nil {
		ctx = With(ctx, &Set{})
	}
	if own != nil {
		From(ctx).learn(entry{set: own})
	}
	return ctx
}
