package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

// message is the calls of one attempt, by their index in it.
type message struct {
	ctx       workflow.Context
	attempt   int
	streaming bool
	paused    bool

	schedule order.Schedule
	width    int
	calls    []*call // nil where a seal has been overtaken
	pending  int     // calls that wait for someone outside
}

func (t *turn) add(m *message, index int, c protocol.Call) {
	c.Inline = c.Inline && t.version >= protocol.Version2
	c.Held = c.Held || c.Inline // by the message's end it may need no activity
	if missing := index + 1 - len(m.calls); missing > 0 {
		m.calls = append(m.calls, make([]*call, missing)...)
	}
	if m.calls[index] == nil {
		m.calls[index] = &call{Call: c, state: "sealed"}
	}
	m.schedule.Seal(index, c.Call)
	if c.Inline && c.Outcome != "" && m.schedule.Force(index) {
		m.calls[index].state = string(c.Outcome)
		m.schedule.Finish(index, false)
	}
}

// sealed starts what it can of a seal. One from any other attempt, or one that
// comes after the stream's end, is ignored: the step's result has every call.
func (t *turn) sealed(seal protocol.Seal) {
	m := t.message
	if !m.streaming || seal.Step != t.Step+1 || seal.Attempt != m.attempt {
		return
	}
	m.width = seal.Width
	for _, c := range seal.Calls {
		if index := c.N - seal.First; index >= 0 && index < protocol.MaxCalls {
			t.add(m, index, c)
		}
	}
	t.dispatch(m)
}

// finishCalls runs the calls that the step's result lists, and waits for them.
func (t *turn) finishCalls(ctx workflow.Context, result protocol.StepResult) error {
	m := t.message
	for i, c := range m.calls {
		// A reset can replay seals of a message that has since been withdrawn.
		if c != nil && i < len(result.Calls) && c.N != result.Calls[i].N {
			m.paused = true
			m = &message{ctx: ctx, attempt: m.attempt}
			t.message = m
			break
		}
	}
	m.width, m.paused = result.Width, false
	for i, c := range result.Calls {
		t.add(m, i, c)
	}
	m.schedule.End(result.Stop == stretto.StopEnd)
	for i, c := range result.Calls {
		if c.Started && m.schedule.Force(i) {
			t.follow(m, i)
		}
	}
	t.dispatch(m)
	t.describe(ctx, "running %d calls", len(result.Calls))
	if err := workflow.Await(ctx, func() bool { return m.schedule.Running() == 0 || t.failure != nil }); err != nil {
		return err
	}
	if t.failure != nil {
		return t.failure
	}
	return ctx.Err()
}

func (t *turn) dispatch(m *message) {
	if m.paused || m.ctx.Err() != nil || t.failure != nil {
		return
	}
	for _, i := range m.schedule.Start(m.width) {
		t.follow(m, i)
	}
}

// follow sees one call to its result, and then starts whatever waited for it.
func (t *turn) follow(m *message, index int) {
	c := m.calls[index]
	c.state = stateRunning
	t.calls++
	workflow.Go(m.ctx, func(ctx workflow.Context) {
		defer func() { t.calls-- }()
		outcome, err := t.runCall(ctx, m, index)
		if refused(err) {
			t.failure = err
		}
		c.state, c.accepted = string(outcome), true
		m.schedule.Finish(index, c.Blocks(outcome))
		t.dispatch(m)
	})
}
