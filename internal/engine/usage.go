package engine

import (
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Spent is one request's usage.
type Spent struct {
	stretto.Usage
	ID     string // the request's position, so that it counts once
	Agent  string
	Model  string
	Failed bool
	// Scope is its conversation's, which may be gone by the time that the request ends.
	Scope stretto.Scope
}

// Charge is usage as it is stored.
type Charge struct {
	Spent
	Root int64
}

// Spend records usage that belongs to no step's message. A zero turn is charged to none.
type Spend struct {
	protocol.TurnRef
	Spent Spent
}

func (in Spend) apply(s *state, c *Conversation) (None, error) {
	s.spend(c, in.Turn, in.Spent)
	return None{}, nil
}

func (in Spend) needs() []Key { return spendNeeds(in.Key, in.Spent) }

func spendNeeds(conv int64, spent Spent) []Key {
	return []Key{{Kind: KindUsage, Conv: conv, Name: spent.ID}, {Kind: KindMeters}}
}

// SpendOf returns the part of a command that records a request, if it has one.
func SpendOf(cmd any) (_ Spend, spends bool) {
	switch in := Inner(cmd).(type) {
	case Spend:
		return in, true
	case FinishStep:
		return Spend{in.TurnRef, in.Spent}, true
	case FailStep:
		return Spend{in.TurnRef, in.Spent}, true
	}
	return Spend{}, false
}

// spend takes no token: a superseded attempt's tokens were billed all the same.
func (s *state) spend(c *Conversation, n int, spent Spent) {
	key := Key{Kind: KindUsage, Conv: c.Key, Name: spent.ID}
	if s.exists(key) {
		return
	}
	spent.Scope = c.Scope
	s.put(key, &Charge{spent, c.Root})
	s.payers(c, n, func(c *Conversation, tn *turn, r *continuation) {
		c.Usage, tn.Usage, r.Tokens = c.Usage.Add(spent.Usage), tn.Usage.Add(spent.Usage), r.Tokens+spent.Total()
	})
}

// payers visits a turn and its continuation, then the turn that started that,
// and so on up. Where there is no turn or no continuation, it passes a blank.
func (s *state) payers(c *Conversation, n int, visit func(*Conversation, *turn, *continuation)) {
	for _, c := range s.lineage(c) {
		tn, r := &turn{ContinuationOf: c.Continuation}, &continuation{}
		if n != 0 {
			tn = s.turn(c, n)
		}
		if tn.ContinuationOf != 0 {
			r = s.continuation(c, tn.ContinuationOf)
		}
		visit(c, tn, r)
		n = r.ParentTurn
	}
}

// overBudget names a budget that the turn counts against and that is spent.
func (s *state) overBudget(own *Conversation, n int) (reason string) {
	s.payers(own, n, func(c *Conversation, tn *turn, r *continuation) {
		switch {
		case reason != "":
		case tn.Budget > 0 && tn.Usage.Total() >= tn.Budget:
			reason = fmt.Sprintf("turn %d of %q reached max_tokens (%d)", tn.N, c.ID, tn.Budget)
		case c.Limits.MaxTokens > 0 && r.Tokens >= c.Limits.MaxTokens:
			reason = fmt.Sprintf("subagent %q reached its max_tokens (%d)", c.ID, c.Limits.MaxTokens)
		}
	})
	return reason
}
