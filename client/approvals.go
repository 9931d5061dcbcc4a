package client

import (
	"context"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

const maxReason = 16 << 10

// Decision answers an approval.
type Decision struct {
	Approve bool
	// By is who decided, for the record.
	By string
	// Reason is recorded too, and for a denial the model reads it.
	Reason string
}

// Decide approves or denies a call. A second decision is a [stretto.ErrConflict].
func (c *Client) Decide(ctx context.Context, conversation, call string, d Decision) error {
	if len(d.By)+len(d.Reason) > maxReason {
		return engine.Errorf(stretto.ErrTooLarge, "a decision's reason has at most %d bytes", maxReason)
	}
	return do(ctx, c, engine.Decide{Ref: c.db.Ref(conversation), Path: call, Approve: d.Approve, By: d.By, Reason: d.Reason})
}

// PostResult answers a call of an external tool. The result's Outcome is empty
// or [stretto.OutcomeError]. A second result is a [stretto.ErrConflict].
func (c *Client) PostResult(ctx context.Context, conversation, call string, r stretto.Result) error {
	switch r.Outcome {
	case "":
		r.Outcome = stretto.OutcomeOK
	case stretto.OutcomeOK, stretto.OutcomeError:
	default:
		return engine.Errorf(stretto.ErrInvalid, "a posted result's outcome is ok or error")
	}
	for _, m := range r.Media {
		if err := engine.CheckMedia(m); err != nil {
			return err
		}
	}
	return do(ctx, c, engine.PostResult{Ref: c.db.Ref(conversation), Path: call, Result: r})
}
