package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Account names the allowance that a scope has under some of its keys, if it has
// them all. The spelling is part of the store's format, and SQL makes it too.
func Account(per []string, scope stretto.Scope) (account string, bound bool) {
	for _, key := range slices.Sorted(slices.Values(per)) {
		value, has := scope[key]
		if !has {
			return "", false
		}
		account += fmt.Sprintf("%d:%s%d:%s", utf8.RuneCountInString(key), key, utf8.RuneCountInString(value), value)
	}
	return account, true
}

// CheckKeys reports whether a scope could have these keys.
func CheckKeys(keys []string) error {
	scope := stretto.Scope{}
	for _, key := range keys {
		scope[key] = ""
	}
	if len(scope) < len(keys) {
		return Errorf(stretto.ErrInvalid, "a scope key is repeated")
	}
	return CheckScope(scope)
}

// Metered reports whether a quota bounds what is spent.
func Metered(q stretto.Quota) bool { return q.MaxTokens > 0 || q.MaxCost > 0 }

// Billionths is a cost as it is stored, so that sums are exact.
func Billionths(cost float64) int64 { return int64(cost*1e9 + 0.5) }

// Spending is what an account has spent since a time, or for the zero time ever.
type Spending struct {
	Account            string
	Since              time.Time
	Tokens, Billionths int64
}

// overQuota names a quota of the scope that is spent.
func (s *state) overQuota(scope stretto.Scope, quotas []stretto.Quota) (reason string) {
	var (
		binding []stretto.Quota
		spent   []Spending
	)
	for _, q := range quotas {
		if account, bound := Account(q.Per, scope); bound && Metered(q) {
			binding, spent = append(binding, q), append(spent, Spending{Account: account})
			if q.Window > 0 {
				spent[len(spent)-1].Since = s.Now.Add(-q.Window)
			}
		}
	}
	if len(spent) > 0 {
		s.fail(s.Spent(spent))
	}
	for i, q := range binding {
		switch {
		case q.MaxTokens > 0 && spent[i].Tokens >= q.MaxTokens:
			return spentQuota(q, fmt.Sprintf("max_tokens (%d)", q.MaxTokens))
		case q.MaxCost > 0 && spent[i].Billionths >= Billionths(q.MaxCost):
			return spentQuota(q, fmt.Sprintf("max_cost (%v)", q.MaxCost))
		}
	}
	return ""
}

func spentQuota(q stretto.Quota, limit string) string {
	whose := "the deployment's quota"
	if len(q.Per) > 0 {
		whose = "the quota per " + strings.Join(q.Per, " and ")
	}
	if q.Window > 0 {
		limit += " within " + written(q.Window)
	}
	return whose + " has reached " + limit
}

// written is a duration as a person writes it: 30d, 24h or 1h30m.
func written(d time.Duration) string {
	if day := 24 * time.Hour; d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "h0m", "h", "m0s", "m").Replace(d.String())
}

// OverQuota reads whether a conversation's scope has spent one of the quotas.
type OverQuota struct {
	protocol.Ref
	Quotas []stretto.Quota
}

func (in OverQuota) read(s *state, c *Conversation) bool {
	return s.overQuota(c.Scope, in.Quotas) != ""
}

// StopForQuota ends a turn that a team's own check has refused, in place of the attempt's request.
type StopForQuota struct {
	protocol.Attempt
	Reason string
}

func (in StopForQuota) apply(s *state, c *Conversation) (*protocol.StepResult, error) {
	if c.Holds(in.Attempt) {
		s.withdrawStep(c)
		s.finishTurn(c, Ending{stretto.StatusLimitReached, stretto.CodeQuota, in.Reason})
	}
	return s.endedStep(c, in.Attempt)
}
