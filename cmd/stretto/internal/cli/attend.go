package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// awaitReflection keeps the guest's worker up for one attempt at taking notes.
// What is left out is reflected on after the conversation's next turn.
func (g *guest) awaitReflection(ctx context.Context) {
	if g.worker == nil {
		return
	}
	view, err := sqlstore.Read(ctx, g.db, engine.Look{Ref: g.db.Ref(g.conversation)})
	if err != nil || view.Reflect == 0 {
		return
	}
	g.app.screen.Printf(screen.Dim, "· taking notes; Ctrl-C skips it")
	id := protocol.ReflectionWorkflow(g.conversation, view.Reflect)
	for deadline := time.Now().Add(time.Minute); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		described, _ := g.temporal.DescribeWorkflowExecution(ctx, id, "") // it may have yet to start
		if described.GetWorkflowExecutionInfo().GetCloseTime() != nil {
			return
		}
		if pending := described.GetPendingActivities(); len(pending) > 0 && pending[0].GetLastFailure() != nil {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outbox.Timeout)
	defer cancel()
	_ = g.temporal.TerminateWorkflow(ctx, id, "", "the command that ran it has exited")
}

// supervise returns a context that ends if the conversation has work and no
// worker on its queue is alive, which a lease that stands still shows.
func (g *guest) supervise(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var fatal chan error
	if g.worker != nil {
		fatal = g.worker.fatal
	}
	go func() {
		var last []sqlstore.Lease
		alive, lease := time.Now(), stretto.DefaultLimits().DeadWorkerTimeout
		for ctx.Err() == nil {
			select {
			case err := <-fatal:
				cancel(fmt.Errorf("the worker has stopped: %w", err))
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			at, _ := g.db.Record(ctx, g.db.Ref(g.conversation))
			workers, err := g.db.Leases(ctx, at.Queue)
			if err != nil || !at.Busy || !slices.Equal(workers, last) {
				alive, last = time.Now(), workers
			}
			if len(workers) > 0 {
				lease = workers[0].Timeout
			}
			if time.Since(alive) > 2*lease {
				cancel(fmt.Errorf("no worker serves task queue %q any more\nConversation %s is stored, and goes on under `stretto serve` or `stretto chat --conversation %[2]s`",
					at.Queue, g.conversation))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// cancelAndWait cancels the conversation, and returns a context that lasts for as long as settling is worth waiting for.
func (g *guest) cancelAndWait() (context.Context, context.CancelFunc, error) {
	g.app.interrupt()
	g.app.keyboard.Hide()
	g.app.screen.Printf(screen.Yellow, "Cancelling; another Ctrl-C exits at once.")
	ctx, cancel := context.WithTimeoutCause(context.Background(), 10*time.Second, errors.New("cancelled, but the conversation has yet to settle"))
	return ctx, cancel, g.Cancel(ctx, g.conversation)
}

// pendingAsks are the requests that were made before the visit, as their events.
func pendingAsks(c stretto.Conversation) (events []stretto.Event) {
	for kind, calls := range map[stretto.EventType][]stretto.PendingCall{stretto.EventApprovalRequested: c.Approvals, stretto.EventResultRequested: c.Results} {
		for _, k := range calls {
			events = append(events, stretto.Event{Type: kind, Call: k.Call, Tool: k.Tool, Arguments: k.Arguments, Task: k.Task})
		}
	}
	return events
}

// display shows an event, with what the event itself leaves out: why a task
// failed, or how to answer a request.
func (g *guest) display(ctx context.Context, e stretto.Event) {
	var task stretto.Task
	if e.Type == stretto.EventTaskUpdated && e.Task != "" && !e.State.Live() {
		task, _ = g.Task(ctx, g.conversation, e.Task) // failing that, the state is still shown
		if e.State != stretto.TaskCompleted {
			e.Text = withCause(ctx, g.Client, g.conversation, task).Error
		}
	}
	g.progress.Show(e)
	switch {
	case task.Agent != "" && task.UnknownCalls > 0:
		g.app.screen.Printf(screen.Red, "! task %s has %s; see: stretto tasks log %s %[1]s", task.ID, view.WithUnknown("", task.UnknownCalls), g.conversation)
	case e.Type == stretto.EventResultRequested:
		g.app.screen.Printf(screen.Normal, "  Answer with: stretto result %s %s TEXT", g.conversation, e.Call)
	case e.Type != stretto.EventApprovalRequested:
	case g.app.keyboard.Interactive():
		g.app.screen.Printf(screen.Dim, "  y approves, a always does, e edits; n or any other words deny, with those as the reason")
	default:
		g.app.screen.Printf(screen.Normal, "  Decide with: stretto approve %s %s [--deny]", g.conversation, e.Call)
	}
}

// whole is the command that prints all of a call's or a task's result.
func (g *guest) whole(e stretto.Event) string {
	switch task := e.Type == stretto.EventTaskUpdated; {
	case g.brief && task:
		return fmt.Sprintf("stretto tasks info %s %s", g.conversation, e.Task)
	case g.brief:
		return fmt.Sprintf("stretto conversations show %s %s", g.conversation, e.Call)
	case task:
		return "/tasks " + e.Task
	}
	return "/call " + e.Call
}

// fromRoot names the call and the task of a subagent's event as its root knows them.
func fromRoot(subagent string, e stretto.Event) stretto.Event {
	for _, id := range []*string{&e.Call, &e.Task} {
		if subagent != "" && *id != "" {
			*id = subagent + "." + *id
		}
	}
	return e
}
