package db

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// where builds a WHERE clause. Values only ever go in as parameters.
type where struct {
	sql  string
	args args
}

func (w *where) and(condition string, a ...any) {
	if w.sql == "" {
		w.sql = " WHERE " + condition
	} else {
		w.sql += " AND " + condition
	}
	w.args = append(w.args, a...)
}

// scope selects rows whose root conversation, in column, has every pair.
func (w *where) scope(column string, scope stretto.Scope) {
	for name, value := range scope {
		w.and(column+" IN (SELECT conv FROM stretto_scopes WHERE name = ? AND value = ?)", name, value)
	}
}

// Locate pins a reference to the conversation that has its id now, and returns
// that conversation's latest event.
func (d *DB) Locate(ctx context.Context, ref protocol.Ref) (pinned protocol.Ref, seq int64, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) { pinned, seq = t.ref(c), c.Seq })
	return pinned, seq, err
}

// Events reads up to limit events after a number. The reference must be pinned.
func (d *DB) Events(ctx context.Context, ref protocol.Ref, after int64, limit int) (events []stretto.Event, err error) {
	err = d.read(ctx, func(t *tx) {
		events = values[stretto.Event](t, `SELECT data FROM stretto_events WHERE conv = ? AND n > ? ORDER BY n LIMIT ?`, ref.Key, after, limit)
		if len(events) == 0 {
			t.open(ref) // it may have been deleted
		}
	})
	return events, err
}

// TurnState is what a reader of a turn needs.
type TurnState struct {
	Ref      protocol.Ref
	Seq      int64          // its events come after this one
	Answer   stretto.Answer // once it has finished
	Queue    string
	Unserved bool // it is the current turn, and no worker has begun it
}

// Turn reads a turn's state.
func (d *DB) Turn(ctx context.Context, ref protocol.TurnRef) (s TurnState, err error) {
	err = d.view(ctx, ref.Ref, func(t *tx, c *conversation) {
		tn := t.turn(c, ref.Turn)
		s = TurnState{Ref: t.ref(c), Seq: tn.Seq, Queue: c.Queue, Unserved: c.Active == tn.N && !c.Begun}
		if tn.Status != "" {
			s.Answer = t.answer(c, tn.N)
		}
	})
	return s, err
}

// Page is part of a transcript.
type Page struct {
	Messages []stretto.Message
	Total    int
	Seq      int64 // the last event that the whole transcript accounts for
}

// Messages reads up to limit messages after a position.
func (d *DB) Messages(ctx context.Context, ref protocol.Ref, after, limit int) (p Page, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) {
		p = Page{t.messages(c, after, limit), c.Messages, c.MessagesSeq}
	})
	return p, err
}

func (t *tx) messages(c *conversation, after, limit int) []stretto.Message {
	return values[stretto.Message](t, `SELECT data FROM stretto_messages WHERE conv = ? AND n > ? ORDER BY n LIMIT ?`, c.Key, after, limit)
}

// Summary reads what stands for a conversation's summarised messages.
func (d *DB) Summary(ctx context.Context, ref protocol.Ref) (summary string, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) { t.content(c, contentSummary, 0, &summary) })
	return summary, err
}

// Compact replaces the first messages by a summary in what the model sees. The
// transcript keeps them.
func (d *DB) Compact(ctx context.Context, in protocol.Attempt, messages int, summary string) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if !c.holds(in) {
			t.must(ErrSuperseded)
		}
		t.compact(c, messages, summary)
	})
}

func (t *tx) compact(c *conversation, messages int, summary string) {
	if messages > c.Summarised {
		c.Summarised, c.Tokens, c.TokensAt = messages, 0, 0
		t.putContent(c, contentSummary, 0, t.packed(summary))
		t.emit(c, stretto.Event{Type: stretto.EventCompacted, Turn: c.Active, Step: c.Step.N})
	}
}

// Conversation reads a conversation's state, with the calls that wait for someone.
func (d *DB) Conversation(ctx context.Context, id string) (out stretto.Conversation, err error) {
	err = d.view(ctx, d.Ref(id), func(t *tx, c *conversation) {
		out = c.describe()
		for _, path := range c.Asks {
			owner, k := t.namedCall(c, path)
			ask := stretto.PendingCall{
				Call: path, Tool: k.Tool, Arguments: t.arguments(owner, k), Task: protocol.Path(c.ID, owner.ID), Expires: k.Deadline.time(),
			}
			if k.Waiting == protocol.WaitApproval {
				out.Approvals = append(out.Approvals, ask)
			} else {
				out.Results = append(out.Results, ask)
			}
		}
	})
	return out, err
}

func (c *conversation) describe() stretto.Conversation {
	return stretto.Conversation{
		ID: c.ID, Agent: c.Agent, Scope: c.Scope, State: c.state(), Turn: c.Active, Turns: c.Turns, Queued: len(c.Queued),
		Tasks: len(c.Live), Focus: c.Focus, Seq: c.Seq, Usage: c.Usage,
		Approvals: []stretto.PendingCall{}, Results: []stretto.PendingCall{},
		Workflow: protocol.ConversationWorkflow(c.ID), Created: c.Created.time(), Updated: c.Updated.time(),
	}
}

// Filter selects root conversations. Zero fields select all.
type Filter struct {
	Scope      stretto.Scope
	State      stretto.ConversationState
	IdleBefore time.Time
	Before     int64 // a cursor
	Limit      int
}

// Conversations lists the newest first, and returns the cursor of the next page, or 0.
func (d *DB) Conversations(ctx context.Context, f Filter) (out []stretto.Conversation, next int64, err error) {
	if err := CheckScope(f.Scope); err != nil {
		return nil, 0, err
	}
	var w where
	w.and("root = conv")
	w.scope("conv", f.Scope)
	if f.State != "" {
		w.and("state = ?", string(f.State))
	}
	if !f.IdleBefore.IsZero() {
		w.and("updated < ?", f.IdleBefore.UnixMilli())
	}
	if f.Before != 0 {
		w.and("conv < ?", f.Before)
	}
	err = d.read(ctx, func(t *tx) {
		found := values[conversation](t, `SELECT data FROM stretto_conversations`+w.sql+` ORDER BY conv DESC LIMIT ?`, append(w.args, f.Limit+1)...)
		if len(found) > f.Limit {
			found = found[:f.Limit]
			next = found[f.Limit-1].Key
		}
		for _, c := range found {
			out = append(out, c.describe())
		}
	})
	return out, next, err
}

// Look returns what a Conversation or Subagent workflow acts on. It first
// stops a continuation whose time is up.
func (d *DB) Look(ctx context.Context, ref protocol.Ref) (v protocol.View, err error) {
	expired := false
	look := func(t *tx, c *conversation) {
		v = protocol.View{Key: c.Key, Agent: c.Agent, State: c.state(), Turn: c.Active, Tasks: len(c.Live), Closing: c.Closing}
		if parent, n := t.parent(c); parent != nil {
			v.Task = t.task(parent, n).State
			if c.Run != 0 {
				v.Runs = slices.Concat([]int{c.Run}, c.Queued)
			}
		} else if c.Reflects && !c.Busy && !c.Closing && c.Messages > c.Reflected {
			v.Reflect = c.Messages
		}
		if left, ticking := t.remaining(c); ticking {
			v.Remaining, expired = left, left <= 0
		}
	}
	if err := d.view(ctx, ref, look); err != nil || !expired {
		return v, err
	}
	err = d.update(ctx, ref, func(t *tx, c *conversation) {
		if left, ticking := t.remaining(c); ticking && left <= 0 {
			t.stopRun(c, c.Run, stretto.TaskTimedOut, fmt.Sprintf("the subagent reached run_timeout (%s)", c.Limits.RunTimeout))
		}
		look(t, c)
	})
	return v, err
}
