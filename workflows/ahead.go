package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// catchUp starts the activities of steps that a worker has run ahead. Each only
// finds its stored result, so they need no order, and share a workflow task.
func (t *turn) catchUp(ctx workflow.Context, closed []protocol.ClosedStep) {
	if t.version < protocol.Version2 {
		return
	}
	for _, step := range closed {
		m, model := t.message, workflow.Future(nil)
		if step.Step != t.Step+1 {
			m = &message{ctx: ctx}
			model = t.startModel(ctx, protocol.Attempt{TurnRef: t.TurnRef, Step: step.Step, Attempt: 1, Closed: true})
		}
		m.paused = true
		for i, c := range step.Calls {
			if t.add(m, i, c); m.schedule.Force(i) {
				t.follow(m, i)
			}
		}
		t.behind.Go(ctx, func(ctx workflow.Context) {
			if model != nil {
				_ = model.Get(ctx, nil) // the step's result is in hand already
			}
			_ = workflow.Await(ctx, func() bool { return m.schedule.Running() == 0 })
		})
	}
}
