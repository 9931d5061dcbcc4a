package stretto

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Price is what a million tokens of each kind cost, in a currency of your choice.
// A kind that is left at zero is free.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cache_read"`
	CacheWrite float64 `json:"cache_write"`
}

// Costs are kept in billionths, so their sums must stay under 9e9.
const (
	maxCost  = 9e9
	maxPrice = 1e8
)

func roundCost(cost float64) float64 { return math.Round(cost*1e9) / 1e9 }

// Cost is what the tokens cost, to a billionth.
func (p Price) Cost(u Usage) float64 {
	return roundCost((p.Input*float64(u.Input) + p.Output*float64(u.Output) + p.CacheRead*float64(u.CacheRead) + p.CacheWrite*float64(u.CacheWrite)) / 1e6)
}

// Validate reports a price that is out of range.
func (p Price) Validate() error {
	for _, x := range []float64{p.Input, p.Output, p.CacheRead, p.CacheWrite} {
		if !(x >= 0 && x <= maxPrice) {
			return fmt.Errorf("%v is not a price from 0 to %v", x, maxPrice)
		}
	}
	return nil
}

// Quota bounds what the conversations of a scope may use between them, on all
// workers together. A zero limit is none. The json names are those of the agents file.
type Quota struct {
	// Per names scope keys. Each combination of their values has its own allowance,
	// and a conversation that lacks one of them is not bound. With none, all share one.
	Per []string `json:"per,omitempty"`
	// MaxRunningTurns is how many turns of a task queue may run at once. More wait their turn.
	MaxRunningTurns int `json:"max_running_turns,omitempty"`
	// Once MaxTokens or MaxCost has been spent within Window, a turn takes no further
	// step, and ends with [CodeQuota]. The window slides, and a zero one never ends.
	MaxTokens int64         `json:"max_tokens,omitempty"`
	MaxCost   float64       `json:"max_cost,omitempty"`
	Window    time.Duration `json:"window,omitempty"`
}

// The keys and their values must fit an entry of an index.
const maxQuotaKeys = 4

// Validate reports a quota that bounds nothing or is out of range.
func (q Quota) Validate() error {
	spends := q.MaxTokens != 0 || q.MaxCost != 0
	switch {
	case q.MaxRunningTurns < 0 || q.MaxTokens < 0:
		return errors.New("a limit is negative")
	case q.MaxCost != 0 && !(q.MaxCost >= 1e-9 && q.MaxCost <= maxCost):
		return fmt.Errorf("max_cost is %v; it must be from 1e-09 to %v", q.MaxCost, maxCost)
	case !spends && q.MaxRunningTurns == 0:
		return errors.New("it needs max_running_turns, max_tokens or max_cost")
	case !spends && q.Window != 0:
		return errors.New("window needs max_tokens or max_cost")
	case q.Window != 0 && q.Window < time.Second:
		return fmt.Errorf("window is %s; it must be at least 1s", q.Window)
	case len(q.Per) > maxQuotaKeys:
		return fmt.Errorf("per has more than %d keys", maxQuotaKeys)
	}
	for i, key := range q.Per {
		if key == "" || slices.Contains(q.Per[:i], key) {
			return fmt.Errorf("per has a key that is empty or repeated: %q", key)
		}
	}
	return nil
}

// ErrQuota is for a worker's CheckQuota to wrap when a scope may spend no more.
// The turn then ends with [CodeQuota] and the error's text.
var ErrQuota = errors.New("the quota is spent")
