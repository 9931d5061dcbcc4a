package modelstep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// How long after its message a step waits for its inline calls.
const inlineGrace = 100 * time.Millisecond

// Expect readies an attempt that is about to be claimed ahead. Start must be
// called once, with nil if it was not; done is called when the attempt is over.
// A worker that is draining returns no policy.
func (s *Stepper) Expect(at protocol.Attempt, agent *stretto.Agent, done func()) (_ *engine.Policy, start func(*engine.Begun)) {
	m, claimed := &attempt{Stepper: s, in: at}, make(chan *engine.Begun, 1)
	changes := s.Store.WatchTurn(at.Key)
	err := s.Go(s.Life, func(ctx context.Context) {
		defer done()
		defer changes.Close()
		begun := <-claimed
		if begun == nil {
			m.began(ctx, engine.ErrSuperseded)
			return
		}
		m.begun = *begun
		if m.began(ctx, nil); begun.Result != nil {
			return
		}
		forSender, err := s.Propagators.Into(ctx, begun.Header)
		if err == nil {
			_, err = m.stream(forSender, changes)
		}
		if err != nil && !errors.Is(err, engine.ErrSuperseded) {
			_, _ = host.Apply(ctx, s.Host, engine.LeaveFailure{Attempt: at, Failure: m.failure(err)}) // or else the lease ends
		}
	})
	if err != nil {
		changes.Close()
		return nil, nil
	}
	return new(m.use(agent)), func(begun *engine.Begun) { claimed <- begun }
}

// follow stands in for an attempt that is running ahead, here or on another
// worker: it passes on the seals that the store shows, and returns the result.
func (m *attempt) follow(ctx context.Context) (*protocol.StepResult, error) {
	changes := m.Store.WatchStep(m.in.Key)
	defer changes.Close()
	var told []protocol.Call
	for {
		f, err := host.Persist(ctx, func() (engine.Followed, error) { return sqlstore.Read(ctx, m.Store, engine.Follow{Attempt: m.in}) })
		switch {
		case err != nil:
			return nil, err
		case f.Result != nil && f.Result.Status != "" && !m.in.Closed: // the store is to know that the Turn has caught up
			err := m.begin(context.WithoutCancel(ctx))
			return m.begun.Result, err
		case f.Result != nil:
			return f.Result, nil
		}
		// A seal that is lost costs only time: the result lists every call.
		if !slices.Equal(told, startable(f.Seal.Calls)) && len(startable(f.Seal.Calls)) > 0 && m.turn.Seal(ctx, f.Seal) == nil {
			told = startable(f.Seal.Calls)
		}
		if changes.Wait(ctx) != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// startsMidStream reports whether the Turn would start the call's activity before the message ends.
func startsMidStream(c protocol.Call) bool { return !c.Held && !c.Inline && c.Class != order.Write }

// startable are the calls that the Turn must hear of now. For one that has finished, the step's result will do.
func startable(calls []protocol.Call) []protocol.Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c protocol.Call) bool { return !startsMidStream(c) || c.Outcome != "" })
}

// awaitInline gives a step's inline calls a moment to finish, which spares them their activities.
func (m *attempt) awaitInline(ctx context.Context, result *protocol.StepResult) *protocol.StepResult {
	ctx, cancel := context.WithTimeout(ctx, inlineGrace)
	defer cancel()
	for {
		i := slices.IndexFunc(result.Calls, func(c protocol.Call) bool { return c.Inline && c.Outcome == "" })
		if i < 0 || slices.ContainsFunc(result.Calls[:i], func(c protocol.Call) bool { return c.Class != order.Read && c.Outcome == "" }) {
			return result
		}
		changes := m.Store.WatchCall(m.in.Key, result.Calls[i].N)
		next, err := m.follow(ctx)
		if err == nil && len(next.Calls) > i && next.Calls[i].Outcome == "" {
			err = changes.Wait(ctx)
		}
		if changes.Close(); next != nil {
			result = next
		}
		if err != nil {
			return result
		}
	}
}
