package db

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// How much of a result its tool_finished event carries.
const previewBytes = 1024

// Result is a call's result, ready to store.
type Result struct {
	stretto.Result
	// Shown is the text that the model gets, if that is not the whole.
	Shown string
	// Delivers are the inbox entries whose reports the result contains.
	Delivers []int

	packed []byte // large results are encoded before the lock is taken
}

// begun reports whether anyone has acted on the call since it sealed.
func (k *call) begun() bool { return k.State != callSealed || k.Prepared }

func (k *call) event(kind stretto.EventType) stretto.Event {
	e := stretto.Event{Type: kind, Turn: k.Turn, Step: k.Step, Call: protocol.CallID(k.Policy.N), Tool: k.Tool}
	if k.Task != 0 {
		e.Task = protocol.TaskID(k.Task)
	}
	return e
}

// setState moves a call on, and keeps everything that counts calls in step.
func (t *tx) setState(c *conversation, k *call, state callState) {
	if k.State == callWaiting {
		t.endAsk(c, k)
		c.Waiters = without(c.Waiters, k.Policy.N)
	}
	c.count(k, -1)
	k.State, k.Left = state, 0
	c.count(k, +1)
	t.yieldSlot(c)
}

func (c *conversation) count(k *call, n int) {
	switch {
	case k.Task != 0:
	case k.State == callRunning:
		c.Step.Running += n
	case k.State == callWaiting:
		c.Step.Waiting += n
	}
}

// finishCall stores a call's one result. For an offloaded call, that ends its task.
func (t *tx) finishCall(c *conversation, k *call, r Result) {
	if r.packed == nil {
		r.packed = t.packed(r.Result)
	}
	t.putContent(c, contentResult, k.Policy.N, r.packed)
	if k.Clipped = r.Shown != ""; k.Clipped {
		r.Text = r.Shown
		t.putContent(c, contentShown, k.Policy.N, t.packed(r.Result))
	}
	k.Outcome, k.Finished, k.Delivers = r.Outcome, t.now, r.Delivers
	c.Background = without(c.Background, k.Policy.N)
	t.setState(c, k, callDone)
	t.notify(callTopic(c.Key, k.Policy.N))
	if k.Task != 0 {
		t.finishToolTask(c, k, r.Result)
		return
	}
	e := k.event(stretto.EventToolFinished)
	e.Outcome, e.Text = r.Outcome, text.Clip(r.Text, previewBytes)
	t.emit(c, e)
}

// shown is a finished call's result as the model gets it.
func (t *tx) shown(c *conversation, k *call) (r stretto.Result) {
	kind := contentResult
	if k.Clipped {
		kind = contentShown
	}
	t.content(c, kind, k.Policy.N, &r)
	return r
}

func resultParts(k *call, r stretto.Result) []stretto.Part {
	id := protocol.CallID(k.Policy.N)
	parts := []stretto.Part{{Type: stretto.PartResult, Call: id, Tool: k.Tool, Outcome: r.Outcome, Text: r.Text}}
	for _, m := range r.Media {
		m.Call = id
		parts = append(parts, m)
	}
	return parts
}

// closeStep gives each of the step's calls a result, and adds those to the
// transcript in the order asked.
func (t *tx) closeStep(c *conversation) {
	if c.Step.Stop == "" || c.Step.Calls == 0 {
		return
	}
	var (
		parts []stretto.Part
		why   = "the message did not end normally (" + string(c.Step.Stop) + ")"
	)
	if c.Step.Stop == stretto.StopEnd || c.Cancelling {
		why = "the turn was stopped first"
	}
	for _, k := range t.stepCalls(c) {
		switch {
		case k.Task != 0:
			parts = append(parts, resultParts(k, placeholder(k))...)
			if k.Policy.Class.Writes() {
				why = fmt.Sprintf("it comes after %s, which is still running as task %s; ask again once that has finished", k.Tool, protocol.TaskID(k.Task))
			}
			continue
		case k.State == callSealed:
			t.finishCall(c, k, outcome(stretto.OutcomeNotRun, "Not run: %s.", why))
		case k.State == callWaiting:
			t.cancelCall(c, k)
		case k.State == callRunning:
			t.cancelCall(c, k)
			if k.State != callDone {
				t.finishCall(c, k, Abandoned(k.Policy.Class))
			}
		}
		if k.Policy.Blocks(k.Outcome) {
			why = fmt.Sprintf("it comes after %s, whose outcome is %s", k.Tool, k.Outcome)
		}
		parts = append(parts, resultParts(k, t.shown(c, k))...)
		for _, n := range k.Delivers {
			c.Pending = slices.DeleteFunc(c.Pending, func(p pending) bool { return p.N == n })
			t.dropContent(c, contentInbox, n)
		}
	}
	t.record(c, stretto.Message{Role: stretto.RoleTool, Parts: parts, Step: c.Step.N})
	c.Step.Calls = 0
}

// overlap estimates what starting at the seal saved the step: its calls, moved
// so that none starts before the message ended, would have finished that much later.
func (t *tx) overlap(c *conversation) time.Duration {
	if c.Step.Stop == "" {
		return 0
	}
	actual, groupStart, late := c.Step.Ended, c.Step.Ended, c.Step.Ended
	var before order.Call
	for _, k := range t.stepCalls(c) {
		if k.Started == 0 || k.Finished == 0 || k.Task != 0 {
			continue
		}
		if !k.Policy.Overlaps(before) {
			groupStart = late
		}
		before = k.Policy.Call
		actual, late = max(actual, k.Finished), max(late, groupStart+k.Finished-k.Started)
	}
	return max(0, late.sub(actual))
}
