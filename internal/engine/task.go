package engine

import (
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// taskEnded stands for every state in which a task is not live, and for none yet.
const taskEnded stretto.TaskState = "ended"

// A background tool begins at running, and a subagent at accepted, for each continuation.
var taskMachine = machine[stretto.TaskState]{
	taskEnded:            {stretto.TaskAccepted, stretto.TaskRunning},
	stretto.TaskAccepted: {stretto.TaskQueued, stretto.TaskRunning, taskEnded},
	stretto.TaskQueued:   {stretto.TaskRunning, taskEnded},
	stretto.TaskRunning:  {taskEnded},
}

func taskStage(state stretto.TaskState) stretto.TaskState {
	if state.Live() {
		return state
	}
	return taskEnded
}

// moveTask is the only place where a task's state changes.
func (s *state) moveTask(c *Conversation, tk *task, to stretto.TaskState) {
	taskMachine.check(s, taskStage(tk.State), taskStage(to))
	if !tk.State.Live() {
		tk.Since = s.now
	}
	tk.State, tk.Updated = to, s.now
	if c.Live = without(c.Live, tk.N); to.Live() {
		c.Live, c.Busy = append(c.Live, tk.N), true
	}
	e := stretto.Event{Type: stretto.EventTaskUpdated, Task: protocol.TaskID(tk.N), State: to, Agent: tk.Agent, Call: protocol.CallID(tk.Call)}
	if tk.Turn == c.Active {
		e.Turn = tk.Turn
	}
	if tk.Agent == "" {
		k := s.call(c, tk.Call)
		e.Tool, e.Outcome = k.Tool, k.Outcome
	}
	s.emit(c, e)
}

func (s *state) newTask(c *Conversation, k *call, agent, label string) *task {
	c.Tasks++
	tk := &task{N: c.Tasks, Agent: agent, Label: label, Call: k.Policy.N, Turn: k.Turn, Seq: s.turn(c, k.Turn).Seq, Created: s.now}
	s.put(c.key(KindTask, tk.N), tk)
	return tk
}

func (s *state) liveSubagents(c *Conversation) (count int) {
	for _, n := range c.Live {
		s.expect(c, KindTask, n, 1)
	}
	for _, n := range c.Live {
		if s.task(c, n).Agent != "" {
			count++
		}
	}
	return count
}

// Offload makes a task of a call that is still running, or still waits for approval, if there is room.
type Offload protocol.CallRef

func (in Offload) apply(s *state, c *Conversation) (protocol.CallStatus, error) {
	k := s.call(c, in.Call)
	if s.offloadDue(k) {
		k.OffloadAt = 0 // with no room, it waits on in the foreground
	} else if k.State != Running || k.Task != 0 || k.Remote == nil && !s.alive(k.Owner) {
		status := s.viewCall(c, k).Status
		if status.Waiting == protocol.WaitSlot { // it may have been granted, and its one wake spent; the Turn is to ask again
			status.Waiting = ""
		}
		return status, nil
	}
	if k.Cancel || len(c.Live)-s.liveSubagents(c) >= s.catalog(c.Queue).limits(k.Agent).MaxActiveTasks {
		status := s.viewCall(c, k).Status
		status.NoOffload = k.State == Running
		return status, nil
	}
	tk := s.newTask(c, k, "", k.Policy.Summary)
	c.count(k, -1)
	k.Task = tk.N
	c.Background = append(without(c.Background, k.Policy.N), k.Policy.N)
	s.moveTask(c, tk, stretto.TaskRunning)
	e := k.event(stretto.EventToolFinished)
	e.Outcome = stretto.OutcomeRunning
	s.emit(c, e)
	s.yieldSlot(c)
	return s.viewCall(c, k).Status, nil
}

func (s *state) finishToolTask(c *Conversation, k *call, r stretto.Result) {
	end := stretto.TaskFailed
	switch {
	case r.Outcome == stretto.OutcomeOK:
		end = stretto.TaskCompleted
	case r.Outcome == stretto.OutcomeTimedOut:
		end = stretto.TaskTimedOut
	case r.Outcome == stretto.OutcomeCancelled, k.Cancel && r.Outcome == stretto.OutcomeUnknown:
		end = stretto.TaskCancelled
	}
	tk := s.task(c, k.Task)
	s.moveTask(c, tk, end)
	s.report(c, tk, end, k.resultParts(r), false)
	s.afterTask(c)
}

// report puts a task's result into the inbox. Reports bypass the queue's limit.
func (s *state) report(c *Conversation, tk *task, end stretto.TaskState, parts []stretto.Part, quiet bool) {
	parts[0].Task, parts[0].State = protocol.TaskID(tk.N), end
	n := s.receive(c, stretto.Message{Role: stretto.RoleTask, Parts: parts})
	c.Undelivered = append(c.Undelivered, entry{N: n, Task: tk.N, Quiet: quiet || tk.Quiet})
}

// afterTask resumes whatever waited for the conversation's tasks.
func (s *state) afterTask(c *Conversation) {
	for _, n := range slices.Clone(c.Waiters) {
		if k := s.call(c, n); k.stage() == Waiting && !c.anyLive(k.Awaits) {
			s.moveCall(c, k, Ready)
			s.wakeTurn(c, k)
		}
	}
	if c.Active == 0 {
		s.advance(c)
		s.wakeConversation(c)
	}
}

func (c *Conversation) anyLive(tasks []int) bool {
	return slices.ContainsFunc(tasks, func(n int) bool { return slices.Contains(c.Live, n) })
}

// AwaitTasks makes a call wait until the tasks have finished, or the timeout has passed.
type AwaitTasks struct {
	Checked
	Tasks   []string
	Timeout time.Duration
}

func (in AwaitTasks) apply(s *state, c *Conversation) (CallView, error) {
	k := s.call(c, in.Call)
	if s.prepare(c, k, in.Checked) {
		for _, id := range in.Tasks {
			if n := s.ownTask(c, id).N; !slices.Contains(k.Awaits, n) {
				k.Awaits = append(k.Awaits, n)
			}
		}
		s.emit(c, k.event(stretto.EventToolStarted))
		s.wait(c, k, protocol.WaitTasks, in.Timeout)
		if c.Waiters = append(c.Waiters, in.Call); !c.anyLive(k.Awaits) {
			s.moveCall(c, k, Ready)
		}
	}
	return s.viewCall(c, k), nil
}

// ReserveReports sets the tasks' undelivered reports aside for one call's result,
// so that no other call of the message repeats them. They count as delivered
// only if that result, naming them in Delivers, reaches the transcript.
type ReserveReports struct {
	protocol.CallRef
	Tasks []string
}

// Reserved is a task with those of its reports that the model has yet to be given.
type Reserved struct {
	Task    stretto.Task
	Reports []stretto.Message
	Entries []int
}

func (in ReserveReports) apply(s *state, c *Conversation) (all []Reserved, _ error) {
	k := s.call(c, in.Call)
	if k.State == Done {
		return nil, nil
	}
	var taken []int
	k.Delivers = nil
	for _, other := range s.stepCalls(c) {
		taken = append(taken, other.Delivers...)
	}
	for _, id := range in.Tasks {
		tk := s.ownTask(c, id)
		r := Reserved{Task: s.viewTask(c, c, tk, false)}
		for _, e := range c.Undelivered {
			if e.Task == tk.N && !slices.Contains(taken, e.N) && !slices.Contains(k.Delivers, e.N) {
				r.Reports, r.Entries = append(r.Reports, get[stretto.Message](s, c.key(kindInbox, e.N))), append(r.Entries, e.N)
				k.Delivers = append(k.Delivers, e.N)
			}
		}
		all = append(all, r)
	}
	return all, nil
}
