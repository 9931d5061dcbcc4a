package activities

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
)

// verdict is what the schema, the hooks and the approval policy make of a call.
type verdict struct {
	outcome  stretto.Outcome // set if it must not run
	reason   string
	amended  json.RawMessage
	approval bool
}

// before runs ahead of the claim, so a worker that dies in a hook leaves no write in doubt.
func (e *execution) before(ctx context.Context) (v verdict) {
	if err := e.checkArguments(e.call.Arguments); err != nil {
		return verdict{outcome: stretto.OutcomeError, reason: "Bad arguments: " + err.Error()}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, e.call.Policy.Timeout, errTimedOut)
	defer cancel()
	for _, hook := range e.agent.Hooks {
		if hook.Before == nil {
			continue
		}
		call := e.public()
		said, _, err := bounded(stretto.WithCall(ctx, call), e.Activities, "a hook", func(ctx context.Context) (stretto.Verdict, error) {
			return hook.Before(ctx, call)
		})
		if err == nil && said.Arguments != nil {
			if err = e.checkArguments(said.Arguments); err != nil {
				err = fmt.Errorf("it gave bad arguments: %w", err)
			}
			v.amended, e.call.Arguments = said.Arguments, said.Arguments
		}
		switch {
		case err != nil:
			return verdict{outcome: stretto.OutcomeNotRun, reason: "Not run: a hook failed: " + err.Error()}
		case said.Deny != "":
			return verdict{outcome: stretto.OutcomeDenied, reason: "Denied: " + said.Deny}
		}
		v.approval = v.approval || said.Approval
	}
	if err := secret.CheckArguments(e.tool.Schema, e.call.Arguments); err != nil && e.tool.Effect != stretto.Read && findTaskTool(e.tool.Name) == nil {
		return verdict{outcome: stretto.OutcomeError, reason: "Bad arguments: " + err.Error()}
	}
	if !v.approval && e.tool.Approval != nil {
		call := e.public()
		picked, returned, _ := bounded(ctx, e.Activities, "a predicate", func(ctx context.Context) (bool, error) {
			return e.picks(ctx, e.tool.Approval, call), nil
		})
		v.approval = picked || !returned
	}
	return v
}

func (e *execution) checkArguments(arguments json.RawMessage) error {
	if !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) {
		return errors.New("they are not a JSON object")
	}
	if err := schema.CheckKeys(arguments); err != nil {
		return err
	}
	return schema.Validate(e.tool.Schema, arguments)
}

// after runs the hooks in reverse, so that the first is outermost.
func (e *execution) after(ctx context.Context, r stretto.Result) (_ stretto.Result, withheld bool) {
	outcome := r.Outcome
	for i := len(e.agent.Hooks) - 1; i >= 0; i-- {
		hook, call, before := e.agent.Hooks[i], e.public(), r
		if hook.After == nil {
			continue
		}
		hookCtx, cancel := context.WithTimeoutCause(stretto.WithCall(ctx, call), e.call.Policy.Timeout, errTimedOut)
		var err error
		r, _, err = bounded(hookCtx, e.Activities, "a hook", func(ctx context.Context) (stretto.Result, error) {
			return hook.After(ctx, call, before)
		})
		cancel()
		if r.Outcome = outcome; err != nil {
			return stretto.Result{Outcome: outcome, Text: "The call ran, but its result is withheld, because a hook failed: " + describe(err)}, true
		}
	}
	return r, false
}
