package db

import (
	"context"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Unsettled is a conversation that needs its workflows to be running.
type Unsettled struct {
	Ref     protocol.Ref
	Updated time.Time
	// Unread: its current turn has not begun, so the signal may have been lost.
	Unread bool
	// Wake and Calls start its own workflow and those of its background calls.
	Wake  protocol.Nudge
	Calls []protocol.Nudge
}

// UnsettledFilter selects among a queue's unsettled conversations.
type UnsettledFilter struct {
	Queue  string
	Root   string                      // only this tree
	States []stretto.ConversationState // only these
	After  int64                       // a cursor: the last key seen
	Limit  int
}

// Unsettled lists conversations for the sweep, in order of key.
func (d *DB) Unsettled(ctx context.Context, f UnsettledFilter) (all []Unsettled, err error) {
	var w where
	w.and("queue = ? AND state <> 'settled' AND conv > ?", f.Queue, f.After)
	if f.Root != "" {
		w.and("root IN (SELECT conv FROM stretto_conversations WHERE id = ?)", f.Root)
	}
	if len(f.States) > 0 {
		var states args
		for _, state := range f.States {
			states = append(states, string(state))
		}
		w.and("state IN (?"+strings.Repeat(", ?", len(states)-1)+")", states...)
	}
	err = d.read(ctx, func(t *tx) {
		for _, c := range values[*conversation](t, `SELECT data FROM stretto_conversations`+w.sql+` ORDER BY conv LIMIT ?`, append(w.args, f.Limit)...) {
			u := Unsettled{Ref: t.ref(c), Updated: c.Updated.time(), Unread: c.Active != 0 && !c.Begun && c.Slot == "", Wake: t.wakeOf(c)}
			for _, n := range c.Background {
				u.Calls = append(u.Calls, protocol.Nudge{
					Workflow: protocol.CallWorkflow(c.ID, n), Start: protocol.WorkflowBackgroundTool, Queue: c.Queue,
					Input: protocol.CallRef{Ref: u.Ref, Call: n},
				})
			}
			all = append(all, u)
		}
	})
	return all, err
}

// Wake returns the nudge that starts a conversation's workflow.
func (d *DB) Wake(ctx context.Context, ref protocol.Ref) (n protocol.Nudge, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) { n = t.wakeOf(c) })
	return n, err
}

// Backlog counts a queue's unsettled conversations by state, and the messages
// that wait in them for a turn to begin.
func (d *DB) Backlog(ctx context.Context, queue string) (states map[stretto.ConversationState]int64, messages int64, err error) {
	states = map[stretto.ConversationState]int64{}
	err = d.read(ctx, func(t *tx) {
		for _, c := range values[*conversation](t, `SELECT data FROM stretto_conversations WHERE queue = ? AND state <> 'settled'`, queue) {
			states[c.state()]++
			messages += int64(len(c.Queued))
			if c.Active != 0 && !c.Begun {
				messages++
			}
		}
	})
	return states, messages, err
}
