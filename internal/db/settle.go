package db

import (
	"context"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// FailStep records what a broken attempt spent and, if it had sealed calls, its
// whole message, whose signatures may be newer than those stored with the seals.
// A request that no write has stored is stored for readers alone.
func (d *DB) FailStep(ctx context.Context, in protocol.Attempt, parts []stretto.Part, usage Spent, r *Request) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		t.spend(c, in.Turn, usage)
		if c.holds(in) && r != nil {
			t.putRequest(c, *r)
		}
		if c.holds(in) && c.Step.Calls > 0 {
			t.putContent(c, contentDraft, 0, t.packed(parts))
		}
	})
}

// Settle ends a broken attempt. If nothing of it is kept, the result is empty.
func (d *DB) Settle(ctx context.Context, in protocol.Settle) (r *protocol.StepResult, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.holds(in.Attempt) {
			t.settle(c, in.Keep, in.Reason)
			if in.Wait > 0 && c.Step.Stop == "" {
				t.emit(c, stretto.Event{
					Type: stretto.EventStepRetrying, Turn: in.Turn, Step: in.Step, Error: in.Reason, Code: in.Code, WaitMS: max(in.Wait.Milliseconds(), 1),
				})
			}
		}
		if r = t.known(c, in.Attempt); r == nil {
			r = &protocol.StepResult{}
		}
	})
	return r, err
}

// settle keeps the streaming message up to call last, or up to any later one
// that has started, and withdraws the rest.
func (t *tx) settle(c *conversation, last int, reason string) {
	calls := t.stepCalls(c)
	kept := 0
	for i, k := range calls {
		if k.Policy.N <= last || k.begun() {
			kept = i + 1
		}
	}
	for _, k := range calls[kept:] {
		t.finishCall(c, k, outcome(stretto.OutcomeNotRun, "Not run: the message was withdrawn."))
	}
	c.Step.Streaming, c.Step.Calls = false, kept
	t.notify(turnTopic(c.Key))
	t.emit(c, stretto.Event{Type: stretto.EventTextDiscarded, Turn: c.Active, Step: c.Step.N, Error: reason})

	var parts []stretto.Part
	if len(calls) > 0 && t.content(c, contentDraft, 0, &parts) {
		t.dropContent(c, contentDraft, 0)
	}
	if kept == 0 {
		return
	}
	id := protocol.CallID(calls[kept-1].Policy.N)
	if parts = parts[:1+slices.IndexFunc(parts, func(p stretto.Part) bool { return p.Call == id })]; len(parts) == 0 {
		for _, k := range calls[:kept] {
			parts = append(parts, t.lead(c, k)...)
		}
	}
	for _, p := range parts {
		if (p.Type == stretto.PartText || p.Type == stretto.PartReasoning) && p.Text != "" {
			t.emit(c, stretto.Event{Type: stretto.EventType(p.Type), Turn: c.Active, Step: c.Step.N, Text: p.Text})
		}
	}
	t.keep(c, parts, stretto.StopBroken, nil)
}

func (t *tx) lead(c *conversation, k *call) (parts []stretto.Part) {
	t.content(c, contentLead, k.Policy.N, &parts)
	return parts
}
