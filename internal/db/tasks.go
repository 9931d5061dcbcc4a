package db

import (
	"context"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

func (t *tx) newTask(c *conversation, k *call) *task {
	c.Tasks++
	tk := &task{N: c.Tasks, Call: k.Policy.N, Turn: k.Turn, Seq: t.turn(c, k.Turn).Seq, Created: t.now}
	t.track(recordKey{tasksTable, c, tk.N}, tk, nil)
	return tk
}

func (t *tx) setTaskState(c *conversation, tk *task, state stretto.TaskState) {
	if tk.State == state {
		return
	}
	if !tk.State.Live() {
		tk.Since = t.now
	}
	tk.State, tk.Updated = state, t.now
	if c.Live = without(c.Live, tk.N); state.Live() {
		c.Live, c.Busy = append(c.Live, tk.N), true
	}
	e := stretto.Event{Type: stretto.EventTaskUpdated, Task: protocol.TaskID(tk.N), State: state, Agent: tk.Agent, Call: protocol.CallID(tk.Call)}
	if tk.Turn == c.Active {
		e.Turn = tk.Turn
	}
	if tk.Agent == "" {
		k := t.call(c, tk.Call)
		e.Tool, e.Outcome = k.Tool, k.Outcome
	}
	t.emit(c, e)
}

// Offload makes a task of a call that is still running, if there is room.
func (d *DB) Offload(ctx context.Context, ref protocol.CallRef) (protocol.CallStatus, error) {
	stay := false
	out, err := d.change(ctx, ref, func(t *tx, c *conversation, k *call) {
		if k.State != callRunning || k.Task != 0 || k.Remote == nil && !t.alive(k.Owner) {
			return
		}
		tools := 0
		for _, n := range c.Live {
			if t.task(c, n).Agent == "" {
				tools++
			}
		}
		if stay = k.Cancel || tools >= t.catalog(c.Queue).limits(k.Agent).MaxActiveTasks; stay {
			return
		}
		tk := t.newTask(c, k)
		tk.Label = k.Policy.Summary
		c.count(k, -1)
		k.Task = tk.N
		c.Background = append(without(c.Background, k.Policy.N), k.Policy.N)
		t.setTaskState(c, tk, stretto.TaskRunning)
		e := k.event(stretto.EventToolFinished)
		e.Outcome = stretto.OutcomeRunning
		t.emit(c, e)
		t.yieldSlot(c)
	})
	out.Status.Stay = stay
	return out.Status, err
}

func (t *tx) finishToolTask(c *conversation, k *call, r stretto.Result) {
	state := stretto.TaskFailed
	switch {
	case r.Outcome == stretto.OutcomeOK:
		state = stretto.TaskCompleted
	case r.Outcome == stretto.OutcomeTimedOut:
		state = stretto.TaskTimedOut
	case r.Outcome == stretto.OutcomeCancelled, k.Cancel && r.Outcome == stretto.OutcomeUnknown:
		state = stretto.TaskCancelled
	}
	tk := t.task(c, k.Task)
	t.setTaskState(c, tk, state)
	t.announce(c, tk, state, resultParts(k, r), false)
	t.taskEnded(c)
}

// announce puts a task's report into the inbox. Reports bypass the queue's limit.
func (t *tx) announce(c *conversation, tk *task, state stretto.TaskState, parts []stretto.Part, quiet bool) {
	parts[0].Task, parts[0].State = protocol.TaskID(tk.N), state
	entry := t.post(c, stretto.Message{Role: stretto.RoleTask, Parts: parts})
	c.Pending = append(c.Pending, pending{N: entry, Task: tk.N, Quiet: quiet || tk.Quiet})
}

// taskEnded resumes whatever waited for the conversation's tasks.
func (t *tx) taskEnded(c *conversation) {
	for _, n := range c.Waiters {
		if k := t.call(c, n); !k.Ready && !c.anyLive(k.Awaits) {
			t.resume(c, k)
		}
	}
	if c.Active == 0 {
		t.advance(c)
		t.wakeConversation(c)
	}
}

func (c *conversation) anyLive(tasks []int) bool {
	return slices.ContainsFunc(tasks, func(n int) bool { return slices.Contains(c.Live, n) })
}

// AwaitTasks makes a call wait until the tasks have finished, or the timeout has passed.
func (d *DB) AwaitTasks(ctx context.Context, in Prepared, ids []string, timeout time.Duration) (Call, error) {
	return d.start(ctx, in, func(t *tx, c *conversation, k *call) {
		for _, id := range ids {
			if n := t.ownTask(c, id).N; !slices.Contains(k.Awaits, n) {
				k.Awaits = append(k.Awaits, n)
			}
		}
		t.emit(c, k.event(stretto.EventToolStarted))
		t.wait(c, k, protocol.WaitTasks, timeout)
		c.Waiters = append(c.Waiters, k.Policy.N)
		k.Ready = !c.anyLive(k.Awaits)
	})
}

// ownTask is namedTask for a model, which addresses only its own.
func (t *tx) ownTask(c *conversation, id string) *task {
	owner, tk := t.namedTask(c, id)
	if owner != c {
		t.refuse(stretto.ErrNotFound, "this conversation has no task %q", id)
	}
	return tk
}

// Report is a task with those of its reports that the model has yet to be given.
type Report struct {
	Task     stretto.Task
	Messages []stretto.Message
	Entries  []int
}

// Reports reserves the tasks' waiting reports for one call's result, so that no
// other call of the message repeats them. They count as delivered only if that
// result, naming them in Delivers, reaches the transcript.
func (d *DB) Reports(ctx context.Context, ref protocol.CallRef, ids []string) (reports []Report, err error) {
	_, err = d.change(ctx, ref, func(t *tx, c *conversation, k *call) {
		var taken []int
		for _, other := range t.stepCalls(c) {
			if other != k {
				taken = append(taken, other.Delivers...)
			}
		}
		k.Delivers = nil
		for _, id := range ids {
			tk := t.ownTask(c, id)
			r := Report{Task: t.describeTask(c, tk, false)}
			for _, p := range c.Pending {
				if p.Task == tk.N && !slices.Contains(taken, p.N) && !slices.Contains(k.Delivers, p.N) {
					var m stretto.Message
					t.content(c, contentInbox, p.N, &m)
					r.Messages, r.Entries = append(r.Messages, m), append(r.Entries, p.N)
					k.Delivers = append(k.Delivers, p.N)
				}
			}
			reports = append(reports, r)
		}
	})
	return reports, err
}

func (t *tx) describeTask(c *conversation, tk *task, withResult bool) stretto.Task {
	out := stretto.Task{
		ID: protocol.TaskID(tk.N), State: tk.State, Agent: tk.Agent, Label: tk.Label, Call: protocol.CallID(tk.Call),
		Turn: tk.Turn, Created: tk.Created.time(), Updated: tk.Updated.time(),
	}
	if tk.Agent != "" {
		out.Workflow = protocol.ConversationWorkflow(protocol.Child(c.ID, tk.N))
		if withResult && tk.Run != 0 {
			child := t.child(c, tk.N)
			out.Result, out.Error = t.runResult(child, t.turn(child, tk.Run).Run)
		}
		return out
	}
	k := t.call(c, tk.Call)
	out.Tool, out.Outcome, out.Workflow = k.Tool, k.Outcome, protocol.CallWorkflow(c.ID, tk.Call)
	var r stretto.Result
	if withResult && k.State == callDone && t.content(c, contentResult, tk.Call, &r) {
		if r.Outcome == stretto.OutcomeOK {
			out.Result = r.Text
		} else {
			out.Error = r.Text
		}
	}
	return out
}

// Task reads one task, with its result.
func (d *DB) Task(ctx context.Context, ref protocol.Ref, path string) (out stretto.Task, err error) {
	err = d.view(ctx, ref, func(t *tx, root *conversation) {
		c, tk := t.namedTask(root, path)
		out = t.describeTask(c, tk, true)
		out.ID = path
	})
	return out, err
}

// Tasks lists a conversation's tasks after number after, without their results.
// If deep, each subagent is followed by its own.
func (d *DB) Tasks(ctx context.Context, ref protocol.Ref, after, limit int, deep bool) (out []stretto.Task, next int, err error) {
	err = d.view(ctx, ref, func(t *tx, root *conversation) {
		var walk func(c *conversation, prefix string, after, count int)
		walk = func(c *conversation, prefix string, after, count int) {
			for _, tk := range load[task](t, tasksTable, c, after+1, max(0, count)) {
				described := t.describeTask(c, tk, false)
				described.ID = prefix + described.ID
				out = append(out, described)
				if deep && tk.Agent != "" {
					child := t.child(c, tk.N)
					walk(child, described.ID+".", 0, child.Tasks)
				}
			}
		}
		if after < 0 { // the latest
			after = max(0, root.Tasks-limit)
		}
		walk(root, "", after, min(limit, root.Tasks-after))
		if after+limit < root.Tasks {
			next = after + limit
		}
	})
	return out, next, err
}

// Log says where a task's events are.
type Log struct {
	Ref  protocol.Ref
	Seq  int64  // they come after this one
	Last int64  // the log's latest
	Call string // for a tool, only this call's events are the task's
}

// Has reports whether an event of the log is the task's.
func (l Log) Has(e stretto.Event) bool { return l.Call == "" || e.Call == l.Call }

// EndsWith reports whether the task can have no event after e.
func (l Log) EndsWith(e stretto.Event) bool {
	return l.Call != "" && l.Has(e) && e.Type == stretto.EventTaskUpdated && !e.State.Live()
}

// TaskLog locates a task's events.
func (d *DB) TaskLog(ctx context.Context, ref protocol.Ref, path string) (log Log, err error) {
	err = d.view(ctx, ref, func(t *tx, root *conversation) {
		c, tk := t.namedTask(root, path)
		if tk.Agent != "" {
			c = t.child(c, tk.N)
		} else {
			log.Seq, log.Call = tk.Seq, protocol.CallID(tk.Call)
		}
		log.Ref, log.Last = t.ref(c), c.Seq
	})
	return log, err
}

// Focus routes a conversation's messages to a subagent, or for an empty path back to itself.
func (d *DB) Focus(ctx context.Context, id, path string) error {
	return d.update(ctx, d.Ref(id), func(t *tx, c *conversation) {
		if path != "" {
			t.subagentOf(t.namedTask(c, path))
		}
		c.Focus = path
	})
}
