package engine

import "github.com/stretto/stretto"

// Shares counts what scopes have been given, by each of their pairs. So nobody
// has to say which key names a tenant: its users all carry its count, and a pair
// that everybody has adds the same to all. Whoever has the least goes first.
type Shares map[pair]float64

// The zero pair stands for the empty scope.
type pair struct{ key, value string }

// Add counts one more for a scope.
func (s Shares) Add(scope stretto.Scope) {
	if len(scope) == 0 {
		s[pair{}]++
	}
	for key, value := range scope {
		s[pair{key, value}]++
	}
}

// Of is how much a scope has had.
func (s Shares) Of(scope stretto.Scope) (sum float64) {
	if len(scope) == 0 {
		return s[pair{}]
	}
	for key, value := range scope {
		sum += s[pair{key, value}]
	}
	return sum
}

// Fade halves every count, and forgets those that no longer tell in a sum.
func (s Shares) Fade() {
	for p := range s {
		if s[p] /= 2; s[p] < 1e-12 {
			delete(s, p)
		}
	}
}
