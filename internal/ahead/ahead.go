// Package ahead starts reads and model requests without waiting for Temporal to
// ask for them. The engine says what may start and claims it; this package
// finds a slot for each, and hands it to toolrun or modelstep.
package ahead

import (
	"context"
	"crypto/rand"

	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/modelstep"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/toolrun"
)

// Worker is what running ahead needs of the Temporal worker that it runs beside.
type Worker struct {
	Queue string
	// TakeSlot takes one of its activity slots, if one is free. It is nil if no agent runs ahead.
	TakeSlot func() (release func(), ok bool)
	// Picks reports whether this worker, of those on the queue, is to act on a conversation's message.
	Picks func(conversation string) bool
}

// Starter runs ahead for one worker.
type Starter struct {
	Worker
	Version func() protocol.Version
	Host    *host.Host
	Steps   *modelstep.Stepper
	Calls   *toolrun.Runner
}

// Start has the host bid with its commands and, until it drains, begin the turns that it hears of.
func (s *Starter) Start() {
	s.Host.Bid = s.bid
	if s.TakeSlot == nil {
		return
	}
	stop := s.Host.Store.Hear(engine.InboxTopic(s.Queue), func(conversation string) {
		if s.enabled() && s.Picks(conversation) {
			_ = s.Host.Go(s.Host.Life, func(ctx context.Context) { s.beginTurn(ctx, s.Host.Store.Ref(conversation)) })
		}
	})
	context.AfterFunc(s.Host.Serving, stop)
}

// enabled reports whether every worker can honour a claim on a step.
func (s *Starter) enabled() bool { return s.Version() >= protocol.Version2 }

// beginTurn tries once: the workflow is on its way.
func (s *Starter) beginTurn(ctx context.Context, ref protocol.Ref) {
	b := s.newBid(ref, host.From{})
	won, err := sqlstore.Apply(ctx, s.Host.Store, engine.Ahead[engine.None]{Command: engine.Notice{Ref: ref}, Offer: b.Offer()})
	b.Close(won.Calls, won.Step, err)
}

func (s *Starter) bid(ref protocol.Ref, from host.From) host.Bid {
	if from.Agent == nil || !host.RunsAhead(from.Agent) && !from.Inline || !s.enabled() {
		return nil
	}
	return s.newBid(ref, from)
}

// bid is one offer. For each claim that it accepts, a goroutine of the host
// already waits, so that a drain cannot come between a claim and its work.
type bid struct {
	*Starter
	ref   protocol.Ref
	token string
	from  host.From

	calls map[string]func(*engine.CallView) // by id; nil calls it off
	step  func(*engine.Begun)
}

func (s *Starter) newBid(ref protocol.Ref, from host.From) *bid {
	return &bid{Starter: s, ref: ref, token: rand.Text(), from: from, calls: map[string]func(*engine.CallView){}}
}

func (b *bid) Offer() engine.Offer {
	return engine.Offer{Owner: b.Host.Worker, Token: b.token, Queue: b.Queue, Call: b.offerCall, Step: b.offerStep}
}

func (b *bid) offerCall(ref protocol.CallRef, call engine.CallView) bool {
	if b.from.Agent == nil || call.Agent != b.from.Agent.Name {
		return false
	}
	release, ok := func() {}, call.Policy.Inline // which is part of its step, and so in that slot
	if !ok && host.RunsAhead(b.from.Agent) {
		release, ok = b.TakeSlot()
	}
	if !ok {
		return false
	}
	start := b.Calls.Expect(ref, b.token, b.from, call.Tool, release)
	if start == nil {
		release()
		return false
	}
	b.calls[call.ID] = start
	return true
}

func (b *bid) offerStep(at protocol.Attempt, name string) *engine.Policy {
	agent, err := b.Host.Agent(name)
	if err != nil || !host.RunsAhead(agent) {
		return nil
	}
	release, ok := b.TakeSlot()
	if !ok {
		return nil
	}
	var policy *engine.Policy
	if policy, b.step = b.Steps.Expect(at, agent, release); policy == nil {
		release()
	}
	return policy
}

func (b *bid) Close(calls []engine.CallView, step *engine.Begun, err error) {
	if err != nil && (len(b.calls) > 0 || b.step != nil) {
		_ = b.Host.Go(b.Host.Life, func(ctx context.Context) { // after a drain, the lease's end gives it back
			_, _ = host.Apply(ctx, b.Host, engine.Retract{Ref: b.ref, Token: b.token})
		})
	}
	for _, call := range calls {
		b.calls[call.ID](&call)
		delete(b.calls, call.ID)
	}
	for _, start := range b.calls {
		start(nil)
	}
	if b.step != nil {
		b.step(step)
	}
}
