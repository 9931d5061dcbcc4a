//go:build unix

package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// A user stops its own conversation, so it knows which turns the stop may end.
// It first sends a held job, which starts an offloaded call and a subagent and,
// like them, never ends by itself. So a stop that is lost shows as a hang.

// What a stop is aimed at. Each is also the name of its workflow's type.
const (
	atConversation = "Conversation"
	atTurn         = "Turn"
	atSubagent     = "Subagent"
	atTool         = "BackgroundTool"
)

// stop is one way to end work early.
type stop struct {
	at      string
	request func(*crowd, context.Context, target) error // nil if there is only the delete
	reuse   bool                                        // the conversation is deleted at once, and its id used again
}

// target is a stop's running work.
type target struct {
	turn          *client.Turn
	task          string
	workflow, run string
}

// order is a stop for a user to carry out. The answer comes when its request has been made.
type order struct {
	stop
	rng    *rand.Rand
	answer func(target string, err error)
}

func stopFaults() (all []fault) {
	add := func(name string, s stop) {
		all = append(all, fault{name: name, strike: s.strike, aside: true, upgraded: s.reuse})
	}
	for _, at := range []string{atConversation, atTurn, atSubagent, atTool} {
		add("cancel a "+at+" with the client", stop{at: at, request: (*crowd).cancel})
		add("cancel a "+at+" in Temporal", stop{at: at, request: (*crowd).cancelWorkflow})
		add("terminate a "+at, stop{at: at, request: (*crowd).terminateWorkflow})
	}
	add("delete and reuse an id", stop{atConversation, nil, true})
	add("delete and reuse an id after a client's cancel", stop{atConversation, (*crowd).cancel, true})
	add("delete and reuse an id after Temporal's cancel", stop{atConversation, (*crowd).cancelWorkflow, true})
	add("delete and reuse an id after a terminate", stop{atConversation, (*crowd).terminateWorkflow, true})
	return all
}

func (u *crowd) cancel(ctx context.Context, t target) error {
	switch {
	case t.task != "":
		return u.client.CancelTask(ctx, t.turn.Conversation, t.task)
	case strings.Contains(t.workflow, "/turn/"):
		return t.turn.Cancel(ctx)
	}
	return u.client.Cancel(ctx, t.turn.Conversation)
}

func (u *crowd) cancelWorkflow(ctx context.Context, t target) error {
	return u.temporal.CancelWorkflow(ctx, t.workflow, t.run)
}

func (u *crowd) terminateWorkflow(ctx context.Context, t target) error {
	return u.temporal.TerminateWorkflow(ctx, t.workflow, t.run, "crash test")
}

// errTooSoon declines an order, which then goes to another user.
var errTooSoon = errors.New("the conversation began before the upgrade")

func (s stop) strike(h *harness, rng *rand.Rand) (target string, err error) {
	answered := make(chan struct{})
	o := order{s, rng, func(hit string, missed error) {
		target, err = hit, missed
		answered <- struct{}{}
	}}
	for err = errTooSoon; errors.Is(err, errTooSoon) && !h.Failed(); {
		select {
		case h.orders <- o:
			<-answered
		case <-time.After(time.Second): // the users may all have given up
		}
	}
	return target, err
}

// window is a time in which a user's stop may end work.
type window struct{ from, until time.Time }

// obey carries out an order, and returns the life to go on with, or nil if the user leaves it.
func (u *crowd) obey(ctx context.Context, l *life, o order) *life {
	if o.reuse && !l.upgraded {
		o.answer("", errTooSoon)
		return nil // so that the user begins one that will do
	}
	u.stopMu.Lock()
	u.stoppable[l.conversation] = true
	u.stopMu.Unlock()
	l.stopped.Store(true)

	name, hold, sent := l.job("held"), make(chan struct{}), time.Now()
	u.workload.holds.Store(name, hold)
	turn, ok := u.say(l, "held", client.Message{})
	if !ok {
		o.answer("", errors.New("the held job was not sent"))
		return nil
	}
	letGo := func() {
		close(hold)
		assert.NoError(u, errors.Join(u.ledger.Release(name), u.ledger.Release(name+heldSuffix)))
	}
	t, err := u.find(ctx, o.at, turn, sent)
	sleep(ctx, between(o.rng, 0, 600*time.Millisecond))
	from := time.Now()
	if err == nil && o.request != nil {
		err = u.request(ctx, o.stop, t)
	}
	if err == nil && o.reuse {
		defer o.answer(l.name+" at turn "+fmt.Sprint(turn.Number), nil)
		return u.remove(ctx, l)
	}
	o.answer(t.workflow, err)

	// What the stop does not reach is let go only once it has had its effect.
	if err == nil {
		ok = u.awaitEffect(ctx, l, o.at, t)
	}
	if err != nil || o.at != atConversation {
		letGo()
	}
	ok = ok && u.insist(ctx, "settling "+name, func(ctx context.Context) error {
		_, err := u.awaitSettled(ctx, l, 100*time.Millisecond)
		return err
	})
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.stops[l.conversation] = append(u.stops[l.conversation], window{from, time.Now()})
	}
	if !ok {
		return nil
	}
	u.finished.Add(1)
	return l
}

// request repeats a stop through an outage. It misses if the run had closed before the first try.
func (u *crowd) request(ctx context.Context, s stop, t target) (missed error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tries := 0
	err := poll(ctx, 100*time.Millisecond, func() error {
		err := s.request(u, ctx, t)
		tries++
		if _, closed := errors.AsType[*serviceerror.NotFound](err); !closed {
			return err
		}
		if tries == 1 {
			missed = err
		}
		return nil
	})
	assert.NoError(u, err, "stopping %s", t.workflow)
	return errors.Join(missed, err)
}

// find waits until the workflow to be stopped is running.
func (u *crowd) find(ctx context.Context, at string, turn *client.Turn, sent time.Time) (target, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*aimTime)
	defer cancel()
	t := target{turn: turn, workflow: "stretto/" + turn.Conversation}
	if at == atTurn {
		t.workflow += fmt.Sprint("/turn/", turn.Number)
	}
	err := poll(ctx, 100*time.Millisecond, func() error {
		if at == atSubagent || at == atTool {
			list, err := u.client.Tasks(ctx, turn.Conversation, client.Page{Limit: 1000})
			i := slices.IndexFunc(list.Tasks, func(task stretto.Task) bool {
				return task.Turn == turn.Number && !strings.Contains(task.ID, ".") && (task.Agent != "") == (at == atSubagent)
			})
			if i < 0 {
				return errors.Join(errors.New("the held job has no such task"), err)
			}
			t.task, t.workflow = list.Tasks[i].ID, list.Tasks[i].Workflow
		}
		described, err := u.temporal.DescribeWorkflowExecution(ctx, t.workflow, "")
		info := described.GetWorkflowExecutionInfo()
		earlier := at != atConversation && info.GetStartTime().AsTime().Before(sent) // of the life before
		if t.run = info.GetExecution().GetRunId(); info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || earlier {
			return errors.Join(errors.New(t.workflow+" is not running"), err)
		}
		return nil
	})
	return t, err
}

// awaitEffect fails the test unless the stopped work ends, and as cancelled.
func (u *crowd) awaitEffect(ctx context.Context, l *life, at string, t target) bool {
	return u.insist(ctx, fmt.Sprintf("waiting for the stop of %s %s in %s", at, t.workflow, l.name), func(ctx context.Context) error {
		if t.task != "" {
			tasks, err := u.client.WaitTasks(ctx, l.conversation, t.task)
			if err == nil && tasks[0].State != stretto.TaskCancelled {
				err = fmt.Errorf("the task is %s", tasks[0].State)
			}
			return err
		}
		answer, err := t.turn.Wait(ctx)
		switch answer.Status {
		case "":
			return err
		case stretto.StatusCancelled:
			return nil
		}
		return fmt.Errorf("the turn is %s: %s", answer.Status, answer.Error)
	})
}

// stopping reports whether the user of a record's conversation was stopping it at that time.
func (f *findings) stopping(r *record, at time.Time) bool {
	root, _, _ := strings.Cut(r.id, "/")
	return slices.ContainsFunc(f.stops[root], func(w window) bool {
		return !at.Before(w.from.Truncate(time.Millisecond)) && !at.After(w.until)
	})
}

// stoppedCall reports whether a call, or the task that it became, ended during a stop.
func (f *findings) stoppedCall(r *record, k call) bool {
	finished := func(e stretto.Event) bool {
		return e.Type == stretto.EventToolFinished && e.Call == k.Call && e.Outcome == k.outcome && f.stopping(r, e.Time)
	}
	ended := func(task stretto.Task) bool { return task.Call == k.Call && f.stopping(r, task.Updated) }
	return r.count(finished) > 0 || slices.ContainsFunc(r.tasks, ended)
}

// stoppedSubagent reports whether a stop cancelled one of a subagent's continuations.
func (f *findings) stoppedSubagent(r *record) bool {
	return r.count(func(e stretto.Event) bool {
		return (e.Status == stretto.StatusCancelled || e.Task == "" && e.State == stretto.TaskCancelled) && f.stopping(r, e.Time)
	}) > 0
}

// withdrawn reports whether a turn was cancelled before it began, which leaves its message out of the transcript.
func (r *record) withdrawn(turn int) bool {
	return r.count(func(e stretto.Event) bool { return e.Turn == turn && e.Type == stretto.EventTurnStarted }) == 0 &&
		r.count(func(e stretto.Event) bool { return e.Turn == turn && e.Status == stretto.StatusCancelled }) > 0
}
