package engine

import (
	"cmp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

// Running ahead: a worker starts, under a claim, what the Turn is about to ask
// for. The Turn's activities then follow that claim, or find its result.

const (
	// maxLead is how many steps may have begun that no Turn has caught up with.
	maxLead = 5
	// A message with more calls is left to the Turn, which starts a few at a time.
	maxCallsAhead = 64
)

// lead is a step that was begun ahead. First and Calls are set once it has closed.
type lead struct {
	Turn  int `json:"turn"`
	Step  int `json:"step"`
	First int `json:"first,omitempty"`
	Calls int `json:"calls,omitempty"`
}

// Offer is a worker's offer to start whatever a command makes possible. Its
// functions are asked just before a claim is made, may decline, and must not block.
type Offer struct {
	Owner, Token string
	Queue        string
	Call         func(ref protocol.CallRef, call CallView) bool
	// Step returns nil to decline, or else the step's policy.
	Step func(at protocol.Attempt, agent string) *Policy
}

// Ahead is a command with an offer.
type Ahead[R any] struct {
	Command[R]
	Offer
}

// Claimed is a command's result, and what its offer has won.
type Claimed[R any] struct {
	Result R
	Calls  []CallView
	Step   *Begun
}

func (in Ahead[R]) inner() any { return in.Command }

func (in Ahead[R]) apply(s *state, c *Conversation) (out Claimed[R], err error) {
	s.expect(c, kindHeader, c.Active, 1)
	if out.Result, err = in.Command.apply(s, c); err != nil {
		return out, err
	}
	switch {
	case c.Active == 0, c.Cancelling, c.Step.Calls > maxCallsAhead, s.held(c):
	case c.isSubagent() && (c.Slot != slotHeld || !c.Begun): // its workflow starts each turn, and waits for slots
	default:
		if !c.Step.Streaming && c.Step.Running+c.Step.Waiting == 0 {
			s.expectStep(c)
		}
		if out.Calls = s.startCalls(c, in.Offer); s.stepIsOver(c) && len(c.Lead) < maxLead {
			out.Step = s.startStep(c, in.Offer)
		}
	}
	return out, nil
}

// Notice changes nothing. It carries an offer to a conversation that has had a message.
type Notice struct{ protocol.Ref }

func (Notice) apply(*state, *Conversation) (None, error) { return None{}, nil }

// startCalls asks the same schedule as the Turn does which calls may start.
func (s *state) startCalls(c *Conversation, offer Offer) (claimed []CallView) {
	var schedule order.Schedule
	calls := s.stepCalls(c)
	for i, k := range calls {
		schedule.Seal(i, k.Policy.Call)
	}
	if !c.Step.Streaming {
		schedule.End(c.Step.Stop == stretto.StopEnd)
	}
	for i, k := range calls {
		if k.stage() != Sealed {
			schedule.Force(i)
		}
		if outcome := k.shownOutcome(); outcome != "" {
			schedule.Finish(i, k.Policy.Blocks(outcome))
		}
	}
	for _, i := range schedule.Start(c.Step.Width) {
		k := calls[i]
		ref := protocol.CallRef{Ref: c.Ref(s.Store), Call: k.Policy.N}
		if !k.Checked || c.Step.Failure != nil || cmp.Or(k.Policy.Queue, c.Queue) != offer.Queue || !offer.Call(ref, s.viewCall(c, k)) {
			continue
		}
		view, _ := Claim{Checked: Checked{CallRef: ref}, Owner: offer.Owner, Token: offer.Token}.apply(s, c)
		view.Arguments, view.Header = s.arguments(c, k), s.header(c, k.Turn)
		view.Sender = view.Header.Sender()
		claimed = append(claimed, view)
	}
	return claimed
}

// shownOutcome is the outcome that the model is given, once there is one.
func (k *call) shownOutcome() stretto.Outcome {
	if k.Task != 0 {
		return stretto.OutcomeRunning
	}
	return k.Outcome
}

// stepIsOver reports whether all that is left for the Turn to do is to ask for the next step.
func (s *state) stepIsOver(c *Conversation) bool {
	switch c.Step.stage() {
	case stepNone:
		return !c.Begun
	case stepStreaming, stepWithdrawn:
		return false
	}
	return c.Step.Stop != stretto.StopBroken && !slices.ContainsFunc(s.stepCalls(c), func(k *call) bool { return k.State != Done || k.Task != 0 })
}

func (s *state) startStep(c *Conversation, offer Offer) *Begun {
	at := protocol.Attempt{TurnRef: protocol.TurnRef{Ref: c.Ref(s.Store), Turn: c.Active}, Step: c.Step.N + 1, Attempt: 1, Model: c.Step.Model}
	p := offer.Step(at, s.turn(c, at.Turn).Agent)
	if p == nil || cmp.Or(p.Queue, c.Queue) != offer.Queue || !s.placed(c, *p) {
		return nil
	}
	if last := (lead{Turn: at.Turn, Step: c.Step.N}); last.Step > 0 && !slices.Contains(c.Lead, last) {
		c.Lead = append(c.Lead, last) // the Turn began it, but may not have heard how it ended
	}
	c.Lead = append(c.Lead, lead{Turn: at.Turn, Step: at.Step})
	begun := s.beginStep(c, at, *p)
	if begun.Result == nil {
		c.Step.Owner, c.Step.Token = offer.Owner, offer.Token
	}
	return &begun
}

// Retract gives up what an offer may have won, for a worker that never learnt whether it had.
type Retract struct {
	protocol.Ref
	Token string
}

func (in Retract) apply(s *state, c *Conversation) (None, error) {
	for _, k := range s.stepCalls(c) {
		if k.State == Running && k.Token == in.Token {
			k.Owner = ""
			s.notify(CallTopic(c.Key, k.Policy.N))
		}
	}
	if c.Step.Token == in.Token {
		s.leaveFailure(c, &protocol.Failure{Message: "the store was lost as the step began", Outage: true})
	}
	return None{}, nil
}

// LeaveFailure keeps why an attempt that ran ahead broke, for the Turn to decide on.
type LeaveFailure struct {
	protocol.Attempt
	Failure *protocol.Failure
}

func (in LeaveFailure) apply(s *state, c *Conversation) (None, error) {
	if c.Holds(in.Attempt) {
		s.leaveFailure(c, in.Failure)
	}
	return None{}, nil
}

func (s *state) leaveFailure(c *Conversation, f *protocol.Failure) {
	if c.Step.Streaming {
		c.Step.Failure = f
		s.notify(StepTopic(c.Key))
	}
}

// Follow reads where an attempt stands that the asker does not run itself.
type Follow struct{ protocol.Attempt }

// Followed is the attempt's result or, while it streams, its seals.
type Followed struct {
	Result *protocol.StepResult
	Seal   protocol.Seal
}

func (in Follow) read(s *state, c *Conversation) (f Followed) {
	at := in.Attempt
	switch f.Result = s.caughtUp(c, at); {
	case f.Result != nil:
	case !c.Holds(at) || c.Step.Owner == "":
		f.Result = &protocol.StepResult{Attempt: c.Step.Attempt, Failure: &protocol.Failure{Message: "the workflow was reset", Outage: true}}
	case c.Step.Failure != nil:
		f.Result = &protocol.StepResult{Failure: c.Step.Failure}
	case !s.alive(c.Step.Owner):
		f.Result = &protocol.StepResult{Failure: &protocol.Failure{Message: protocol.WorkerLost, Outage: true}}
	default:
		f.Seal = protocol.Seal{Step: at.Step, Attempt: at.Attempt, First: c.Step.First, Width: c.Step.Width, Calls: s.policies(c, c.Step.First, c.Step.Calls)}
	}
	return f
}

// caughtUp is stepResult with the steps, from the one asked for, that ran ahead and have closed.
func (s *state) caughtUp(c *Conversation, at protocol.Attempt) *protocol.StepResult {
	r := s.stepResult(c, at)
	if r == nil || at.Closed || r.Status == "" && r.SkipTo == 0 {
		return r
	}
	for _, l := range c.Lead {
		s.expect(c, KindCall, l.First, l.Calls)
	}
	for _, l := range c.Lead {
		if l.Turn == at.Turn && l.Step >= at.Step && l.Step != r.SkipTo {
			r.Closed = append(r.Closed, protocol.ClosedStep{Step: l.Step, Calls: s.policies(c, l.First, l.Calls)})
		}
	}
	return r
}

// tell notes that the Turn is being given a result. If that is its end, it has caught up.
func (c *Conversation) tell(at protocol.Attempt, r *protocol.StepResult) {
	if r != nil && r.Status != "" {
		c.dropLead(at.Turn+1, 0)
	}
}

// dropLead forgets the steps before a position, which their Turn has caught up with or never will.
func (c *Conversation) dropLead(turn, step int) {
	c.Lead = slices.DeleteFunc(c.Lead, func(l lead) bool { return l.Turn < turn || l.Turn == turn && l.Step < step })
}
