package db

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

// Call is a stored call at one moment.
type Call struct {
	stretto.Call
	Policy protocol.Call
	Reject string
	Trace  string
	Awaits []int // the tasks that wait_tasks waits for

	Prepared bool // hooks and approval are behind it
	Running  bool
	Remote   bool // a BackgroundTool workflow executes it
	Owner    string
	Token    string
	Orphaned bool // it is running, and its worker has gone
	Cancel   bool
	Ready    bool // what it waited for has come, or its time is up
	Sealed   time.Time
	Started  time.Time

	// Done calls have their real Outcome, which for an offloaded one is not the
	// one in Status.
	Done    bool
	Outcome stretto.Outcome
	Status  protocol.CallStatus
}

// Call reads a call. Only a full read sets Arguments and Orphaned.
func (d *DB) Call(ctx context.Context, ref protocol.CallRef, full bool) (out Call, err error) {
	err = d.view(ctx, ref.Ref, func(t *tx, c *conversation) {
		k := t.call(c, ref.Call)
		out = t.describeCall(c, k)
		if full && !out.Done {
			out.Orphaned = out.Running && !out.Remote && !t.alive(k.Owner)
			out.Arguments = t.arguments(c, k)
		}
	})
	return out, err
}

// change runs fn on a call that has no result yet, and returns the call as it then stands.
func (d *DB) change(ctx context.Context, ref protocol.CallRef, fn func(*tx, *conversation, *call)) (out Call, err error) {
	err = d.update(ctx, ref.Ref, func(t *tx, c *conversation) {
		k := t.call(c, ref.Call)
		if k.State != callDone {
			fn(t, c, k)
		}
		out = t.describeCall(c, k)
	})
	return out, err
}

// Prepared is a call that hooks and approval have let through.
type Prepared struct {
	protocol.CallRef
	Amended json.RawMessage // nil if the arguments are as stored
}

// start is change for a call that nobody has started.
func (d *DB) start(ctx context.Context, in Prepared, fn func(*tx, *conversation, *call)) (Call, error) {
	return d.change(ctx, in.CallRef, func(t *tx, c *conversation, k *call) {
		if k.State == callSealed && t.prepare(c, k, in.Amended) {
			fn(t, c, k)
		}
	})
}

// prepare fixes the arguments that will run, and reports whether the call may go on.
func (t *tx) prepare(c *conversation, k *call, amended json.RawMessage) bool {
	if c.Cancelling {
		t.finishCall(c, k, outcome(stretto.OutcomeNotRun, "Not run: the turn was stopped first."))
		return false
	}
	if amended != nil && !k.Prepared {
		k.Amended = true
		t.putContent(c, contentArguments, k.Policy.N, t.packed(amended))
	}
	k.Prepared = true
	return true
}

func (t *tx) arguments(c *conversation, k *call) (raw json.RawMessage) {
	if k.Amended {
		t.content(c, contentArguments, k.Policy.N, &raw)
		return raw
	}
	lead := t.lead(c, k)
	return lead[len(lead)-1].Arguments
}

func (t *tx) idempotencyKey(c *conversation, k *call) string {
	return fmt.Sprintf("%s-%s-%s", t.id, strconv.FormatInt(c.Key, 36), protocol.CallID(k.Policy.N))
}

func (t *tx) describeCall(c *conversation, k *call) Call {
	out := Call{
		Call: stretto.Call{
			ID: protocol.CallID(k.Policy.N), Tool: k.Tool, Agent: k.Agent, Conversation: c.ID,
			Turn: k.Turn, Scope: c.Scope, IdempotencyKey: t.idempotencyKey(c, k),
		},
		Policy: k.Policy, Reject: k.Reject, Trace: k.Trace, Awaits: k.Awaits,
		Prepared: k.Prepared, Running: k.State == callRunning, Remote: k.Remote != nil, Owner: k.Owner, Token: k.Token, Cancel: k.Cancel,
		Sealed: k.Sealed.time(), Started: k.Started.time(), Done: k.State == callDone, Outcome: k.Outcome,
	}
	s := &out.Status
	s.Background = !out.Done && (out.Remote || k.Task != 0)
	if k.Subagent != 0 {
		if child := t.child(c, k.Subagent); child.Run != 0 {
			s.Subagent = child.ID
		}
	}
	switch {
	case k.Task != 0:
		s.Outcome, s.Task = stretto.OutcomeRunning, k.Task
	case out.Done:
		s.Outcome = k.Outcome
	case k.State == callWaiting:
		s.Waiting = k.Waiting
		out.Ready = k.Ready || k.Deadline != 0 && k.Deadline <= t.now
		if k.Deadline != 0 {
			s.Wait = max(k.Deadline.sub(t.now), time.Millisecond)
		}
	case k.State == callSealed && c.Slot == slotWanted:
		s.Waiting = protocol.WaitSlot
	}
	return out
}

// Claim is a worker's bid to run a call.
type Claim struct {
	Prepared
	Owner string
	Token string
	// Remote hands the call to a BackgroundTool workflow instead.
	Remote *protocol.Remote
}

// Claim takes a call if nobody has, or if its worker has gone and its effect
// lets it run again. The bid has won if the returned call is running under its token.
//
// A worker bids only for calls that it is not running, so a claim of its own
// under another token is one that it has lost track of.
func (d *DB) Claim(ctx context.Context, in Claim) (Call, error) {
	return d.change(ctx, in.CallRef, func(t *tx, c *conversation, k *call) {
		switch {
		case k.State == callSealed:
			if !t.prepare(c, k, in.Amended) || !t.takeSlot(c, protocol.TurnWorkflow(c.ID, k.Turn)) {
				return
			}
			k.Started = t.now
			t.setState(c, k, callRunning)
			if k.Remote = in.Remote; k.Remote != nil {
				c.Background = append(c.Background, k.Policy.N)
				t.emit(c, k.event(stretto.EventToolStarted))
				return
			}
		case k.State != callRunning, k.Remote != nil, k.Token == in.Token:
			return
		case k.Owner != in.Owner && t.alive(k.Owner), !t.mayRunAgain(c, k):
			return
		default:
			t.notify(callTopic(c.Key, k.Policy.N)) // in case the old execution is only frozen
		}
		k.Owner, k.Token, k.Runs, k.Left = in.Owner, in.Token, k.Runs+1, 0
		t.emit(c, k.event(stretto.EventToolStarted))
	})
}

// Pass records that a worker has left a call to another, and returns how long
// it has been since the first did.
func (d *DB) Pass(ctx context.Context, ref protocol.CallRef) (waited time.Duration, err error) {
	_, err = d.change(ctx, ref, func(t *tx, _ *conversation, k *call) {
		k.Left = cmp.Or(k.Left, t.now)
		waited = t.now.sub(k.Left)
	})
	return waited, err
}

// mayRunAgain decides a call whose execution was lost, and finishes it if it may not.
func (t *tx) mayRunAgain(c *conversation, k *call) bool {
	switch {
	case k.Cancel:
		t.finishCall(c, k, Abandoned(k.Policy.Class))
	case k.Policy.Class == order.Write:
		t.finishCall(c, k, Lost("its worker was lost while it ran, and a write is never run twice"))
	case k.Started.add(k.Policy.Timeout) <= t.now:
		t.finishCall(c, k, TimedOut(k.Policy))
	case k.Runs >= protocol.MaxRuns:
		t.finishCall(c, k, outcome(stretto.OutcomeError, "The worker was lost each of the %d times that this call ran.", k.Runs))
	}
	return k.State != callDone
}

// Adopt tells a BackgroundTool workflow about its call, and claims a remote one for that run.
func (d *DB) Adopt(ctx context.Context, ref protocol.CallRef, token string) (a protocol.Adoption, err error) {
	err = d.update(ctx, ref.Ref, func(t *tx, c *conversation) {
		k := t.call(c, ref.Call)
		if k.State == callRunning && k.Remote != nil && (k.Token == "" || k.Token == token || t.mayRunAgain(c, k)) {
			if k.Token != token {
				k.Token, k.Runs = token, k.Runs+1
			}
			a.Remote, a.Token, a.Key, a.Arguments = k.Remote, token, t.idempotencyKey(c, k), t.arguments(c, k)
			a.Remaining = max(k.Started.add(k.Policy.Timeout).sub(t.now), time.Second)
		}
		a.Call, a.Agent, a.Task, a.Outcome = k.Policy, k.Agent, k.Task, k.Outcome
	})
	return a, err
}

// FinishCall stores a result under the claim's token, or under none for a call
// that is not running. A result under any other token is dropped.
func (d *DB) FinishCall(ctx context.Context, ref protocol.CallRef, token string, r Result) (Call, error) {
	var err error
	if r.packed, err = d.pack(r.Result); err != nil {
		return Call{}, err
	}
	return d.change(ctx, ref, func(t *tx, c *conversation, k *call) {
		if k.State != callRunning && token == "" || k.State == callRunning && token != "" && token == k.Token {
			t.finishCall(c, k, r)
		}
	})
}

// Progress records a running call's report.
func (d *DB) Progress(ctx context.Context, ref protocol.CallRef, token string, reports []string) error {
	_, err := d.change(ctx, ref, func(t *tx, c *conversation, k *call) {
		if k.Token != token {
			return
		}
		for _, report := range reports {
			e := k.event(stretto.EventToolProgress)
			e.Text = report
			t.emit(c, e)
		}
	})
	return err
}

// ReadResult returns the whole text of a finished call, or of a task's latest result.
func (d *DB) ReadResult(ctx context.Context, ref protocol.Ref, id string) (whole string, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) {
		if protocol.Number("t", id) != 0 {
			_, tk := t.namedTask(c, id)
			described := t.describeTask(c, tk, true)
			whole = described.Result + described.Error
			return
		}
		owner, k := t.namedCall(c, id)
		var r stretto.Result
		if owner != c || k.State != callDone || !t.content(c, contentResult, k.Policy.N, &r) {
			t.refuse(stretto.ErrNotFound, "call %s has no result yet", id)
		}
		if whole = r.Text; k.Subagent != 0 { // this continuation's answer, which may not be the task's latest
			child := t.child(c, k.Subagent)
			if run := t.turn(child, k.Run).Run; run.Caller != 0 {
				whole, _ = t.runResult(child, run)
			}
		}
	})
	return whole, err
}
