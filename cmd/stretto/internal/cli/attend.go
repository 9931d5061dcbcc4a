package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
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

// explainAsk says how to answer a request from another terminal.
func (g *guest) explainAsk(e stretto.Event, canPrompt bool) {
	switch {
	case e.Type == stretto.EventApprovalRequested && !canPrompt:
		g.app.screen.Printf(screen.Normal, "  Decide with: stretto approve %s %s [--deny]", g.conversation, e.Call)
	case e.Type == stretto.EventResultRequested:
		g.app.screen.Printf(screen.Normal, "  Answer with: stretto result %s %s TEXT", g.conversation, e.Call)
	}
}
