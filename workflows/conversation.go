package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

type conversation struct {
	supervisor
	settledAt time.Time
	reflected int
	rewinds   int // at that reflection
}

// conversationWorkflow runs one turn at a time. It stays open while a task is
// live, so that cancelling it reaches the whole tree, and for a while after.
func conversationWorkflow(ctx workflow.Context, in protocol.Ref) error {
	c := &conversation{supervisor: supervisor{ref: in}}
	if _, err := begin(ctx, func() status { return c.status(c.state()) }); err != nil {
		return err
	}
	return c.run(ctx, protocol.WorkflowConversation, c.react)
}

func (c *conversation) react(ctx workflow.Context) (done bool) {
	c.show(ctx, c.state())
	if c.view.Turn != 0 && !c.working && !c.stale {
		c.working = true
		workflow.Go(ctx, func(ctx workflow.Context) {
			c.runTurn(ctx)
			c.working, c.stale = false, true
		})
	}
	if c.view.State != stretto.ConversationSettled {
		c.settledAt = time.Time{}
		return false
	}
	if c.view.Reflect > c.reflected || c.view.Rewinds > c.rewinds {
		c.reflected, c.rewinds = c.view.Reflect, c.view.Rewinds
		c.reflect(ctx)
	}
	if c.settledAt.IsZero() {
		c.settledAt = workflow.Now(ctx)
	}
	left := c.settledAt.Add(c.view.Settings.Idle).Sub(workflow.Now(ctx))
	if c.view.Closing || left <= 0 {
		return true
	}
	c.alarm(ctx, left)
	return false
}

// state does not tell queued from running, since nothing wakes the workflow between them.
func (c *conversation) state() string {
	if c.view.Turn != 0 {
		return stateRunning
	}
	return string(c.view.State)
}

func (c *conversation) reflect(ctx workflow.Context) {
	in := protocol.Reflection{Ref: c.ref, Messages: c.view.Reflect}
	in.Key = c.view.Key
	options := c.label(stateRunning).child(protocol.ReflectionWorkflow(in.Conversation, in.Messages), "Reflection", c.view.Settings)
	if err := spawn(actingFor(ctx, nil), options, protocol.WorkflowReflection, in); err != nil && !alreadyStarted(err) {
		workflow.GetLogger(ctx).Warn("Cannot start a reflection", "error", err)
	}
}
