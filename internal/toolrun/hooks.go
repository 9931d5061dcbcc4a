package toolrun

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
)

// verdict is what the schema, the hooks and the approval policy make of a call.
type verdict struct {
	refusal  stretto.Result // set if it must not run
	amended  json.RawMessage
	approval bool
}

// before runs ahead of the claim, so a worker that dies in a hook leaves no write in doubt.
func (e *execution) before(ctx context.Context) (v verdict) {
	ctx = secret.With(ctx, e.secrets())
	defer func() { v.refusal.Text = e.secrets().Scrub(v.refusal.Text) }()
	if err := schema.CheckArguments(e.tool.Schema, e.call.Arguments); err != nil {
		return verdict{refusal: prompts.BadArguments(err)}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, e.call.Policy.Timeout, errTimedOut)
	defer cancel()
	for _, hook := range e.agent.Hooks {
		if hook.Before == nil {
			continue
		}
		call := e.public()
		said, _, err := host.Bounded(stretto.WithCall(ctx, call), e.Host, "a hook", func(ctx context.Context) (stretto.Verdict, error) {
			return hook.Before(ctx, call)
		})
		if err == nil && said.Arguments != nil {
			if err = schema.CheckArguments(e.tool.Schema, said.Arguments); err != nil {
				err = fmt.Errorf("it gave bad arguments: %w", err)
			}
			v.amended, e.call.Arguments = said.Arguments, said.Arguments
		}
		switch {
		case err != nil:
			return verdict{refusal: prompts.HookFailed(err)}
		case said.Deny != "":
			return verdict{refusal: prompts.Denied(said.Deny)}
		}
		v.approval = v.approval || said.Approval
	}
	if err := secret.CheckArguments(e.tool.Schema, e.call.Arguments); err != nil && e.tool.Effect != stretto.Read && e.tool.Result == nil {
		return verdict{refusal: prompts.BadArguments(err)}
	}
	if !v.approval && !e.call.Edited && e.tool.Approval != nil {
		call := e.public()
		picked, returned, _ := host.Bounded(ctx, e.Host, "a predicate", func(ctx context.Context) (bool, error) {
			return e.Picks(ctx, e.tool.Approval, call), nil
		})
		v.approval = picked || !returned
	}
	return v
}

// approval asks for one. A worker of the first release would neither tell the
// model of an edit nor follow a wait in the background, so those wait for it to go.
func (e *execution) approval(checked engine.Checked) engine.AwaitOutside {
	ask := engine.AwaitOutside{Checked: checked, For: protocol.WaitApproval, Expiry: e.tool.ApprovalExpiry}
	if e.version() < protocol.Version2 {
		return ask
	}
	if ask.Schema = e.tool.Schema; len(ask.Schema) == 0 {
		ask.Schema = json.RawMessage(schema.AnyObject)
	}
	if e.agent.Limits.OffloadAfter != stretto.Never {
		ask.OffloadAfter = e.tool.OffloadApprovalAfter
	}
	return ask
}

// after runs the hooks in reverse, so that the first is outermost.
func (e *execution) after(ctx context.Context, r engine.Result) engine.Result {
	ctx, outcome := secret.With(ctx, e.secrets()), r.Outcome
	for i := len(e.agent.Hooks) - 1; i >= 0; i-- {
		hook, call, before := e.agent.Hooks[i], e.public(), r.Result
		if hook.After == nil {
			continue
		}
		hookCtx, cancel := context.WithTimeoutCause(stretto.WithCall(ctx, call), e.call.Policy.Timeout, errTimedOut)
		var err error
		r.Result, _, err = host.Bounded(hookCtx, e.Host, "a hook", func(ctx context.Context) (stretto.Result, error) {
			return hook.After(ctx, call, before)
		})
		cancel()
		if r.Outcome = outcome; err != nil {
			return engine.Result{Result: prompts.Withheld(outcome, host.Describe(e.secrets().Hide(err)))}
		}
	}
	return r
}
