package stretto

import (
	"context"
	"encoding/json"

	"github.com/stretto/stretto/internal/schema"
)

// Scope is a conversation's string pairs, such as tenant and user. The caller
// sets it with the first message; the model can neither see nor change it.
type Scope map[string]string

// Call describes one call of a tool.
type Call struct {
	ID           string // c1, c2, … within the conversation
	Tool         string
	Arguments    json.RawMessage
	Agent        string
	Conversation string // for a subagent, "root/t1"
	Turn         int
	Scope        Scope
	// Sender is whom the call acts for: the sender of the message that caused its
	// turn. A message that steers the turn does not change that.
	Sender string
	// IdempotencyKey is the same each time this call runs, and no other call's.
	IdempotencyKey string
	// OnProgress receives what is passed to Progress.
	OnProgress func(text string)
}

// Progress reports how the call is getting on, as a tool_progress event and in
// its task's log. It does not block, and rapid reports are batched.
func (c Call) Progress(text string) {
	if c.OnProgress != nil {
		c.OnProgress(text)
	}
}

type callKey struct{}

// CallFrom returns the call that a tool, gate or hook is running for, or the
// zero Call outside one.
func CallFrom(ctx context.Context) Call {
	c, _ := ctx.Value(callKey{}).(Call)
	return c
}

// WithCall returns a context for [CallFrom] and [CallerFrom]. Use it to test a tool on its own.
func WithCall(ctx context.Context, c Call) context.Context {
	ctx = WithCaller(ctx, Caller{Conversation: c.Conversation, Agent: c.Agent, Scope: c.Scope, Sender: c.Sender})
	return context.WithValue(ctx, callKey{}, c)
}

// Predicate picks out calls, for a gate or an approval. One that panics counts as true.
type Predicate func(ctx context.Context, call Call) bool

// Always is the [Predicate] that picks every call.
func Always(context.Context, Call) bool { return true }

// When makes a [Predicate] of a function of the parsed arguments. Arguments
// that do not parse as In are picked, as are those that a tool might read
// otherwise: with two keys for one field, or a key that differs from its tag in case.
func When[In any](fn func(context.Context, In) bool) Predicate {
	return func(ctx context.Context, call Call) bool {
		var in In
		return schema.Unmarshal(call.Arguments, &in) != nil || fn(ctx, in)
	}
}

// Hook runs around every call of an agent. Either function may be nil, and may
// run again if its worker dies.
type Hook struct {
	// Before runs ahead of approval. If it fails or panics, the call does not run.
	Before func(ctx context.Context, call Call) (Verdict, error)
	// After sees the result of a call that ran, before it is stored, and returns
	// the one to store. It cannot change the outcome. If it fails or panics, the
	// result is withheld.
	After func(ctx context.Context, call Call, result Result) (Result, error)
	// Unordered declares that the order of calls does not matter to this hook.
	// Unless every hook says so, calls run one at a time.
	Unordered bool
}

// Verdict is a [Hook]'s answer before a call. The zero value lets it run.
type Verdict struct {
	Arguments json.RawMessage // if set, the arguments to run with; they must match the schema
	Deny      string          // if set, the call is denied for this reason
	Approval  bool            // ask for approval
}
