package host

import (
	"context"
	"errors"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Bid is a worker's offer, with what it has set aside for the claims that it may win.
type Bid interface {
	Offer() engine.Offer
	// Close starts what was won. After an error, nobody knows what was, so it is given back.
	Close(calls []engine.CallView, step *engine.Begun, err error)
}

// From is the step or the call that makes an offer.
type From struct {
	Agent *stretto.Agent
	// Tools are those of the agent's that it has looked up already.
	Tools  []stretto.Tool
	Inline bool
}

// ApplyAhead is [Apply] that also starts, in the same transaction, what the
// command makes possible, if the agent runs ahead or the step has inline calls.
func ApplyAhead[R any](ctx context.Context, h *Host, from From, cmd engine.Command[R]) (R, error) {
	if bid := h.Bid(cmd.Target(), from); bid != nil {
		won, err := sqlstore.Apply(ctx, h.Store, engine.Ahead[R]{Command: cmd, Offer: bid.Offer()})
		if bid.Close(won.Calls, won.Step, err); !errors.Is(err, stretto.ErrUnavailable) {
			return won.Result, err
		}
	}
	return Apply(ctx, h, cmd)
}

// RunsAhead reports whether an agent has run_ahead on.
func RunsAhead(agent *stretto.Agent) bool {
	return agent.Limits.RunAhead != nil && *agent.Limits.RunAhead
}
