package chat

import (
	"fmt"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
)

// apply folds in the next event. The log may be read from any turn's message on.
func (v *View) apply(e stretto.Event) {
	v.seq = e.Seq
	switch e.Type {
	case stretto.EventMessageAccepted:
		v.accepted(e)
	case stretto.EventTurnStarted:
		v.started(e)
	case stretto.EventTurnFinished:
		v.finished(e)
	case stretto.EventSettled:
		v.settle()
	case stretto.EventRewound:
		v.rewind(e.Turn)
	case stretto.EventTaskUpdated:
		v.taskUpdated(e)
	case stretto.EventApprovalRequested, stretto.EventResultRequested:
		v.asking = true
		v.callChanged(e)
	case stretto.EventApprovalDecided, stretto.EventToolProgress, stretto.EventToolFinished:
		v.callChanged(e)
	default:
		if r := v.current(); r != nil && v.running != 0 && e.Turn == v.running {
			v.streamed(r, e)
		}
	}
}

// tell passes on a change to the shown reply.
func (v *View) tell(r *Reply, change func(Writer)) {
	if r == v.shown {
		change(v.out)
	} else {
		v.missed = true
	}
}

func (v *View) accepted(e stretto.Event) {
	m := stretto.Message{Role: stretto.RoleUser, ID: e.Message, Sender: e.Sender, Parts: []stretto.Part{{Type: stretto.PartText, Text: e.Text}}}
	var joins *Reply
	if e.Turn == v.running {
		joins = v.current()
	} else if e.Mode == stretto.Steer || e.Copied {
		_, joins = v.find(e.Turn)
	}
	switch {
	case e.Turn == 0: // the focus gave it to a subagent
	case joins == nil:
		m.ID, m.Turn = messageID(m.ID, e.Turn, 0), e.Turn
		v.Replies = append(v.Replies, &Reply{Turn: e.Turn, Message: m, tasks: map[string]*Item{}})
	default:
		joins.heard++
		nth := joins.heard
		if e.Turn != joins.Turn { // a wake-up has no message of its own
			nth--
		}
		m.ID, m.Turn = messageID(m.ID, e.Turn, nth), e.Turn
		joins.steers = append(joins.steers, &Item{ID: m.ID, Steer: &m, nth: nth})
	}
}

func (v *View) started(e stretto.Event) {
	v.running = e.Turn
	if e.Cause == stretto.CauseTask {
		if r := v.current(); r != nil {
			r.Ending, r.over, r.heard = stretto.Event{}, false, 0
		}
	} else if i, r := v.find(e.Turn); i >= v.begun {
		v.begin(i)
		if r == v.shown && v.missed {
			v.show(r)
		}
	}
}

// begin makes a waiting reply the current one.
func (v *View) begin(i int) {
	if before := v.current(); before != nil {
		before.over = true
	}
	r := v.Replies[i]
	copy(v.Replies[v.begun+1:], v.Replies[v.begun:i])
	v.Replies[v.begun] = r
	v.begun++
}

func (v *View) finished(e stretto.Event) {
	r := v.current()
	if e.Turn != v.running {
		i, unstarted := v.find(e.Turn)
		if i < v.begun {
			return
		}
		if r = unstarted; v.running != 0 || i > v.begun { // it left the queue, and never reached the transcript
			r.Ending, r.over = e, true
			v.Replies = slices.Delete(v.Replies, i, i+1)
			return
		}
		v.begin(i)
	}
	if v.running = 0; r == nil {
		return
	}
	if step := r.Last(); step != nil {
		v.seal(r, step)
		step.streaming = false
	}
	if len(r.steers) > 0 {
		v.open(r, e.Turn)
	}
	// After any other ending, the client is not kept waiting for tasks.
	r.Ending, r.over = e, e.Status != stretto.StatusCompleted
}

func (v *View) settle() {
	if r := v.current(); r != nil {
		r.over = true
	}
}

func (v *View) rewind(turn int) {
	v.Replies = slices.DeleteFunc(v.Replies, func(r *Reply) bool { return r.Turn > turn })
	v.begun = len(v.Replies) // it had settled
	if r := v.current(); r != nil {
		r.Steps = slices.DeleteFunc(r.Steps, func(s *Step) bool { return s.turn > turn })
	}
}

// open returns a step for the model's next message, which begins with the steers that it is given.
// Another attempt at a step takes the place of the one before.
func (v *View) open(r *Reply, turn int) *Step {
	step := r.Last()
	if step == nil || step.kept {
		step = &Step{ID: fmt.Sprintf("%s-step-%d", r.ID(), len(r.Steps)+1)}
		r.Steps = append(r.Steps, step)
		v.tell(r, func(w Writer) { w.Step(step) })
	}
	for _, steer := range r.steers {
		step.Items = append(step.Items, steer)
		v.tell(r, func(w Writer) {
			v.more.message(steer.Steer, steer.nth, true)
			w.Item(steer)
		})
	}
	step.turn, r.steers = turn, nil
	return step
}

func (v *View) seal(r *Reply, step *Step) {
	if item := step.Growing; item != nil {
		step.Growing = nil
		v.tell(r, func(w Writer) { w.Seal(item) })
	}
}

func (v *View) streamed(r *Reply, e stretto.Event) {
	step := r.Last()
	if e.Type == stretto.EventStepStarted {
		step = v.open(r, e.Turn)
		step.streaming, step.resent = true, false
	}
	if step == nil {
		return
	}
	switch e.Type {
	case stretto.EventText, stretto.EventReasoning:
		if step.resent {
			return
		}
		if reasoning := e.Type == stretto.EventReasoning; step.Growing == nil || step.Growing.Reasoning != reasoning {
			v.seal(r, step)
			step.Growing = &Item{ID: fmt.Sprintf("%s-%d", step.ID, e.Seq), Reasoning: reasoning}
			step.Items = append(step.Items, step.Growing)
		}
		step.Growing.Text.WriteString(e.Text)
		v.tell(r, func(w Writer) { w.Delta(step, step.Growing, e.Text) })
	case stretto.EventToolSealed:
		v.seal(r, step)
		call := &Call{ID: e.Call, Tool: e.Tool, Arguments: e.Arguments, reply: r, step: step}
		if len(call.Arguments) == 0 { // what the model wrote was not an object
			call.Arguments = []byte("{}")
		}
		v.calls[call.ID], step.Items = call, append(step.Items, &Item{ID: call.ID, Call: call})
		v.tell(r, func(w Writer) { w.Call(step, call, Sealed) })
	case stretto.EventTextDiscarded:
		v.withdraw(r, step)
	case stretto.EventStepFinished:
		v.seal(r, step)
		step.streaming, step.kept = false, true
	}
}

// withdraw cuts a step after its last kept call. The log withdraws the text
// before that too, and sends it again, but no longer in its place among the calls.
func (v *View) withdraw(r *Reply, step *Step) {
	v.seal(r, step)
	keep, before := 0, len(step.Items)
	for i, item := range step.Items {
		if c := item.Call; c != nil && (c.Outcome != prompts.Withdrawn.Outcome || c.Result != prompts.Withdrawn.Text) {
			keep = i + 1
		}
	}
	others := slices.DeleteFunc(step.Items[keep:], func(item *Item) bool { return item.Task == nil && item.Steer == nil })
	if step.Items, step.resent = step.Items[:keep+len(others)], true; len(step.Items) < before {
		v.tell(r, func(w Writer) { w.Withdraw(step) })
	}
}

func (v *View) callChanged(e stretto.Event) {
	c := v.calls[e.Call]
	if c == nil {
		return
	}
	if len(e.Arguments) > 0 && !slices.Equal(e.Arguments, c.Arguments) {
		c.Arguments = e.Arguments
		v.tellCall(c, Amended)
	}
	switch e.Type {
	case stretto.EventApprovalRequested, stretto.EventResultRequested:
		c.waiting = true
	case stretto.EventApprovalDecided:
		c.waiting, c.Approved, c.Reason = false, e.Approved, e.Reason
		v.tellCall(c, Decided)
	case stretto.EventToolProgress:
		c.Progress = e.Text
		v.tellCall(c, Progressed)
	case stretto.EventToolFinished:
		if c.Outcome, c.Result = e.Outcome, e.Text; e.Outcome == stretto.OutcomeRunning {
			c.Task = e.Task
		}
		v.tellCall(c, Answered)
	}
}

func (v *View) tellCall(c *Call, change Change) {
	if v.shown == nil || c.reply != v.shown && c.Task == "" {
		v.missed = true
		return
	}
	if change == Answered {
		v.more.result(c)
	}
	v.out.Call(c.step, c, change)
}

// taskUpdated shows a task in each reply during which its state changes.
func (v *View) taskUpdated(e stretto.Event) {
	if c := v.calls[e.Call]; c != nil && e.Agent == "" && !e.State.Live() {
		c.Outcome, c.Result, c.Task = e.Outcome, "", e.Task
		v.tellCall(c, Answered)
	}
	r := v.current()
	if r == nil {
		return
	}
	item := r.tasks[e.Task]
	if item == nil {
		step := r.Last()
		if step == nil {
			step = v.open(r, r.Turn)
		}
		item = &Item{ID: r.ID() + "-" + e.Task, Task: &Task{}}
		r.tasks[e.Task], step.Items = item, append(step.Items, item)
	}
	*item.Task = Task{ID: e.Task, State: e.State, Call: e.Call, Tool: e.Tool, Agent: e.Agent}
	v.tell(r, func(w Writer) {
		v.more.task(item.Task, true)
		w.Item(item)
	})
}

// show turns to a reply.
func (v *View) show(r *Reply) {
	v.shown, v.missed = r, false
	v.more.complete(v, r)
	if v.more.err == nil {
		v.out.Show(v, r)
	}
}

// stalled reports whether the current reply can get no further by itself, should a call be waiting for
// the client. Until then a subagent's question is held back, so as not to cut a stream short.
func (v *View) stalled() bool {
	r := v.current()
	if r == nil || v.running == 0 {
		return r != nil
	}
	step := r.Last()
	return step != nil && !step.streaming && slices.ContainsFunc(step.Items, func(item *Item) bool {
		c := item.Call
		return c != nil && c.Outcome == "" && (c.waiting || slices.Contains(waitsForTasks, c.Tool))
	})
}

var waitsForTasks = []string{"run_agent", "continue_agent", "wait_tasks"}
