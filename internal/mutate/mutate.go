// Package mutate gives a parser's tests the same random input on every run.
package mutate

import (
	"iter"
	"math/rand/v2"
)

// Seeded yields the seeds, and then n texts that splice pieces of one into another.
func Seeded(seeds []string, n int) iter.Seq[string] {
	return func(yield func(string) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		span := func(s string) (from, to int) {
			from = random.IntN(len(s) + 1)
			return from, min(len(s), from+random.IntN(1+random.IntN(12)))
		}
		for i := range len(seeds) + n {
			s := seeds[i%len(seeds)]
			for edits := 1 + random.IntN(3); i >= len(seeds) && edits > 0; edits-- {
				donor := seeds[random.IntN(len(seeds))]
				from, to := span(s)
				start, end := span(donor)
				s = s[:from] + donor[start:end] + s[to:]
			}
			if !yield(s) {
				return
			}
		}
	}
}
