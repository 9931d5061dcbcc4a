package results

import (
	"math"
	"slices"
)

// Summary is the middle and the spread of some samples.
type Summary struct {
	N      int     `json:"n"`
	Min    float64 `json:"min"`
	P25    float64 `json:"p25"`
	Median float64 `json:"median"`
	P75    float64 `json:"p75"`
	P99    float64 `json:"p99"`
	Max    float64 `json:"max"`
}

// Summarize returns the zero Summary for no samples. The median of an even
// number is the mean of the middle two. The other quantiles are by nearest
// rank, so the p99 of fewer than 100 samples is their maximum.
func Summarize(samples []float64) Summary {
	n := len(samples)
	if n == 0 {
		return Summary{}
	}
	s := slices.Sorted(slices.Values(samples))
	rank := func(percent int) float64 { return s[int(math.Ceil(float64(percent*n)/100))-1] }
	return Summary{N: n, Min: s[0], P25: rank(25), Median: (s[(n-1)/2] + s[n/2]) / 2, P75: rank(75), P99: rank(99), Max: s[n-1]}
}

// Ratios divides each of a by the sample of b that was taken beside it.
func Ratios(a, b []float64) []float64 {
	ratios := make([]float64, min(len(a), len(b)))
	for i := range ratios {
		ratios[i] = a[i] / b[i]
	}
	return ratios
}
