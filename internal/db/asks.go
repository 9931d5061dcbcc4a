package db

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Ask makes a call wait for an approval or an external result. A zero expiry waits forever.
func (d *DB) Ask(ctx context.Context, in Prepared, what protocol.Waiting, expiry time.Duration) (Call, error) {
	return d.change(ctx, in.CallRef, func(t *tx, c *conversation, k *call) {
		// A prepared call that is not waiting has its approval already.
		if k.State != callSealed || k.Prepared && what == protocol.WaitApproval || !t.prepare(c, k, in.Amended) {
			return
		}
		e := k.event(stretto.EventApprovalRequested)
		if what == protocol.WaitResult {
			t.emit(c, k.event(stretto.EventToolStarted))
			e.Type = stretto.EventResultRequested
		}
		t.wait(c, k, what, expiry)
		e.Arguments, e.Expires = t.arguments(c, k), k.Deadline.time()
		t.surface(c, e)
		for _, a := range t.lineage(c) {
			a.Asks = append(a.Asks, callPath(a, c, k))
			t.clock(a)
		}
	})
}

func (t *tx) wait(c *conversation, k *call, what protocol.Waiting, expiry time.Duration) {
	k.Waiting, k.Ready, k.Deadline = what, false, 0
	if expiry > 0 {
		k.Deadline = t.now.add(expiry)
	}
	t.setState(c, k, callWaiting)
}

// resume tells the Turn that a call's wait is over.
func (t *tx) resume(c *conversation, k *call) {
	k.Ready = true
	t.send(c, protocol.Nudge{Workflow: protocol.TurnWorkflow(c.ID, k.Turn), Wake: protocol.Wake{Call: k.Policy.N}})
}

func (t *tx) endAsk(c *conversation, k *call) {
	if !slices.Contains(c.Asks, callPath(c, c, k)) {
		return
	}
	for _, a := range t.lineage(c) {
		a.Asks = without(a.Asks, callPath(a, c, k))
		t.clock(a)
	}
}

func callPath(from, owner *conversation, k *call) string {
	return strings.TrimPrefix(protocol.Path(from.ID, owner.ID)+"."+protocol.CallID(k.Policy.N), ".")
}

// surface emits a call's event in its conversation and, for a subagent, at the root too.
func (t *tx) surface(c *conversation, e stretto.Event) {
	t.emit(c, e)
	if c.isSubagent() {
		root := t.find(protocol.Root(c.ID))
		e.Task = protocol.Path(root.ID, c.ID)
		e.Call, e.Turn, e.Step = e.Task+"."+e.Call, 0, 0
		if top := t.child(root, protocol.Number("t", strings.SplitN(e.Task, ".", 2)[0])); top.Run != 0 {
			if r := t.turn(top, top.Run).Run; r.ParentTurn == root.Active {
				e.Turn = root.Active
			}
		}
		t.emit(root, e)
	}
}

// asked returns a call that waits for what, or refuses.
func (t *tx) asked(root *conversation, path string, what protocol.Waiting) (*conversation, *call) {
	c, k := t.namedCall(root, path)
	switch {
	case k.Waiting != what && (what != protocol.WaitApproval || !k.Decided):
		t.refuse(stretto.ErrNotFound, "call %s has not asked for any %s", path, what)
	case k.Waiting != what || k.State != callWaiting || k.Ready:
		t.refuse(stretto.ErrConflict, "call %s no longer waits for its %s: it has one already, or was cancelled", path, what)
	case k.Deadline != 0 && k.Deadline <= t.now:
		t.refuse(stretto.ErrConflict, "call %s no longer waits for its %s: the wait has expired", path, what)
	}
	return c, k
}

// Decision is the answer to an approval.
type Decision struct {
	Approve    bool
	By, Reason string
}

// Decide records the one decision on an approval.
func (d *DB) Decide(ctx context.Context, id, path string, decision Decision) error {
	return d.update(ctx, d.Ref(id), func(t *tx, root *conversation) {
		c, k := t.asked(root, path, protocol.WaitApproval)
		t.decide(c, k, decision)
		t.resume(c, k)
	})
}

func (t *tx) decide(c *conversation, k *call, decision Decision) {
	k.Decided = true
	e := k.event(stretto.EventApprovalDecided)
	e.Approved, e.By, e.Reason = &decision.Approve, decision.By, decision.Reason
	t.surface(c, e)
	switch {
	case decision.Approve:
		t.setState(c, k, callSealed)
	case decision.Reason == "":
		t.finishCall(c, k, outcome(stretto.OutcomeDenied, "Denied: approval was refused."))
	default:
		t.finishCall(c, k, outcome(stretto.OutcomeDenied, "Denied: %s", decision.Reason))
	}
}

// Provide stores the result of an external call, for a worker to take through the hooks.
func (d *DB) Provide(ctx context.Context, id, path string, r stretto.Result) error {
	return d.update(ctx, d.Ref(id), func(t *tx, root *conversation) {
		c, k := t.asked(root, path, protocol.WaitResult)
		if limit := t.catalog(c.Queue).Limits.MaxResultBytes; len(r.Text)+Size(r.Media) > limit {
			t.refuse(stretto.ErrTooLarge, "the result is larger than max_result_bytes (%d)", limit)
		}
		t.putContent(c, contentResult, k.Policy.N, t.packed(r))
		t.endAsk(c, k)
		t.resume(c, k)
	})
}

// Collect ends an ask that is Ready. If it expired, the call is now done; if
// not, this returns the result that was provided.
func (d *DB) Collect(ctx context.Context, ref protocol.CallRef) (provided *stretto.Result, out Call, err error) {
	out, err = d.change(ctx, ref, func(t *tx, c *conversation, k *call) {
		switch {
		case k.State != callWaiting:
		case k.Ready:
			t.content(c, contentResult, k.Policy.N, &provided)
		case k.Deadline == 0 || k.Deadline > t.now:
		case k.Waiting == protocol.WaitApproval:
			t.decide(c, k, Decision{By: "expiry", Reason: "nobody decided before the approval expired."})
		default:
			t.finishCall(c, k, outcome(stretto.OutcomeTimedOut, "Timed out: no result was posted in time."))
		}
	})
	return provided, out, err
}
