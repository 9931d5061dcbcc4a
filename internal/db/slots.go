package db

import (
	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Slots bound the subagents that work at once on a task queue. The queue's lock
// is taken after a tree's, and granting a slot touches no other tree: it marks
// the row and wakes the workflow, which comes back to take it.

type slotState string

const (
	slotWanted slotState = "wanted"
	slotHeld   slotState = "held"
)

// takeSlot reports whether the conversation may work. If not, it joins the
// line, and the workflow is woken at its turn.
func (t *tx) takeSlot(c *conversation, workflow string) bool {
	if c.Run == 0 || c.Slot == slotHeld {
		return true
	}
	t.check(t.sql.Lock(":slots:" + c.Queue))
	t.exec(`INSERT INTO stretto_slots (conv, queue, held, cap, ticket, workflow) VALUES (?, ?, 0, ?, ?, ?)
		ON CONFLICT (conv) DO UPDATE SET workflow = excluded.workflow`, c.Key, c.Queue, c.Limits.MaxConcurrent, newKey(), workflow)
	t.grantSlots(c)
	var held int
	t.row(`SELECT held FROM stretto_slots WHERE conv = ?`, args{c.Key}, &held)

	r := t.turn(c, c.Run).Run
	if held == 0 {
		t.setSlot(c, slotWanted)
		if r.Started == 0 {
			t.setSubagentState(c, stretto.TaskQueued)
		}
		return false
	}
	t.setSlot(c, slotHeld)
	if r.Started == 0 {
		r.Started, r.Paused = t.now, c.Paused
		t.setSubagentState(c, stretto.TaskRunning)
	}
	return true
}

func (t *tx) setSlot(c *conversation, state slotState) {
	change := 0
	if state == slotWanted {
		change++
	}
	if c.Slot == slotWanted {
		change--
	}
	c.Slot = state
	for _, a := range t.lineage(c) {
		a.Stalls += change
		t.clock(a)
	}
}

// yieldSlot gives up the slot of a subagent that only waits, so that nesting cannot deadlock.
func (t *tx) yieldSlot(c *conversation) {
	if c.Slot == slotHeld && !c.Step.Streaming && c.Step.Running == 0 && c.Step.Waiting > 0 {
		t.releaseSlot(c)
	}
}

func (t *tx) releaseSlot(c *conversation) {
	if c.Slot == "" {
		return
	}
	t.setSlot(c, "")
	t.check(t.sql.Lock(":slots:" + c.Queue))
	t.exec(`DELETE FROM stretto_slots WHERE conv = ?`, c.Key)
	t.grantSlots(c)
}

// grantSlots serves the line of c's queue in order, while there is room.
func (t *tx) grantSlots(c *conversation) {
	var held, limit int
	t.row(`SELECT COUNT(*) FROM stretto_slots WHERE queue = ? AND held = 1`, args{c.Queue}, &held)
	for ; ; held++ {
		var (
			key      int64
			workflow string
		)
		if !t.row(`SELECT conv, cap, workflow FROM stretto_slots WHERE queue = ? AND held = 0 ORDER BY ticket LIMIT 1`,
			args{c.Queue}, &key, &limit, &workflow) || held >= limit {
			return
		}
		t.exec(`UPDATE stretto_slots SET held = 1 WHERE conv = ?`, key)
		if key != c.Key || c.Slot == slotWanted {
			t.send(c, protocol.Nudge{Workflow: workflow})
		}
	}
}
