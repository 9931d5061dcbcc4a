package stretto

import "context"

// Caller is whom some work is for.
type Caller struct {
	Conversation string // for a subagent, "root/t1"
	Agent        string
	Scope        Scope
	// Sender is that of the message that caused the turn. For a wake-up it is
	// that of the turn that started the task, and for a reflection of the latest turn.
	Sender string
}

type callerKey struct{}

// CallerFrom returns whom a model, a toolset, InstructionsFor, a tool, a gate or
// a hook is working for, in summaries and reflection too. Elsewhere it returns the zero Caller.
func CallerFrom(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// WithCaller returns a context for [CallerFrom]. Use it to test a model or a toolset on its own.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}
