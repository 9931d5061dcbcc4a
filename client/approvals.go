package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/text"
)

const maxReason = 16 << 10

// Decision answers an approval.
type Decision struct {
	Approve bool
	// By is who decided, for the record.
	By string
	// Reason is recorded too. The model reads that of a denial or an edit.
	Reason string
	// Arguments, if set, is the whole JSON object to run with in place of the
	// call's. Hooks see it again, and the model is told what changed. It is text so
	// that a Decision is comparable.
	Arguments string
	// Remember lets later calls of this tool run unasked, in this conversation and its subagents.
	Remember bool
}

// Decide approves or denies a call. A second decision is a [stretto.ErrConflict].
// Arguments that do not fit the tool's schema are a [stretto.ErrInvalid], and leave the approval open.
func (c *Client) Decide(ctx context.Context, conversation, call string, d Decision) error {
	if len(d.By)+len(d.Reason) > maxReason {
		return engine.Errorf(stretto.ErrTooLarge, "a decision's reason has at most %d bytes", maxReason)
	}
	decide := engine.Decide{Ref: c.db.Ref(conversation), Path: call, Approve: d.Approve, By: d.By, Reason: d.Reason, Remember: d.Remember}
	if d.Arguments != "" {
		decide.Arguments = json.RawMessage(d.Arguments)
	}
	return do(ctx, c, decide)
}

// ApprovalFilter selects approvals. The zero value selects all.
type ApprovalFilter struct {
	// Scope selects those whose conversation has all these pairs.
	Scope stretto.Scope
}

// ApprovalList is a page of calls that wait for a decision, the oldest first.
type ApprovalList struct {
	Approvals []stretto.PendingCall `json:"approvals"`
	Next      string                `json:"next,omitempty"`
}

const positionFormat = "%d.%d.%d"

// Approvals lists the calls that wait for a decision, in all conversations and their subagents.
func (c *Client) Approvals(ctx context.Context, f ApprovalFilter, p Page) (ApprovalList, error) {
	var after engine.Position
	_, limit, err := Page{Limit: p.Limit}.parse()
	if p.Cursor != "" {
		if _, _ = fmt.Sscanf(p.Cursor, positionFormat, &after.Requested, &after.Conv, &after.Call); positionCursor(after) != p.Cursor {
			err = engine.Errorf(stretto.ErrInvalid, "bad cursor %q", text.Clip(p.Cursor, 40))
		}
	}
	scope, outside := c.narrow(f.Scope)
	if err = cmp.Or(err, outside); err != nil {
		return ApprovalList{}, err
	}
	found, next, err := c.db.Approvals(ctx, scope, after, limit)
	if err != nil {
		return ApprovalList{}, err
	}
	list := ApprovalList{Approvals: []stretto.PendingCall{}, Next: positionCursor(next)}
	for _, pending := range found {
		list.Approvals = append(list.Approvals, pending.PendingCall)
	}
	return list, nil
}

func positionCursor(p engine.Position) string {
	if p == (engine.Position{}) {
		return ""
	}
	return fmt.Sprintf(positionFormat, p.Requested, p.Conv, p.Call)
}

// addPending gives the conversations that wait their approvals and results.
func (c *Client) addPending(ctx context.Context, list []stretto.Conversation) error {
	waiting := map[string]*stretto.Conversation{}
	for i := range list {
		if list[i].State == stretto.ConversationWaiting {
			waiting[list[i].ID] = &list[i]
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	found, err := c.db.Pending(ctx, slices.Collect(maps.Keys(waiting)))
	for _, p := range found {
		if conversation := waiting[p.Conversation]; maps.Equal(p.Scope, conversation.Scope) { // or its id has since changed hands
			p.AddTo(conversation)
		}
	}
	return err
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
