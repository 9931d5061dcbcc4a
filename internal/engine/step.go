package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
)

// stepStage is where a conversation's latest step stands.
type stepStage string

const (
	stepNone      stepStage = "none"      // the turn has taken none
	stepStreaming stepStage = "streaming" // one attempt may write, and its calls may start
	stepWithdrawn stepStage = "withdrawn" // the attempt broke, and nothing of it was kept
	stepCalling   stepStage = "calling"   // its message is in the transcript
	stepClosed    stepStage = "closed"    // and so are the results of its calls, if it had any
)

var stepMachine = machine[stepStage]{
	stepNone:      {stepStreaming, stepNone},
	stepStreaming: {stepWithdrawn, stepCalling, stepClosed},
	stepWithdrawn: {stepStreaming, stepNone},
	stepCalling:   {stepClosed},
	stepClosed:    {stepStreaming, stepNone},
}

func (st step) stage() stepStage {
	switch {
	case st.N == 0:
		return stepNone
	case st.Streaming:
		return stepStreaming
	case st.Stop == "":
		return stepWithdrawn
	case st.Calls > 0:
		return stepCalling
	}
	return stepClosed
}

// moveStep is the only place where a step's stage changes.
func (s *state) moveStep(c *Conversation, to step) {
	stepMachine.check(s, c.Step.stage(), to.stage())
	c.Step = to
}

// Policy is what a worker knows of the agent that a step is for.
type Policy struct {
	Agent   string
	Model   string
	Queue   string // set if the step must run on another task queue
	Limits  stretto.Limits
	Width   int
	NoWake  bool
	Reflect bool
	// Trace is called when the turn begins, with the sender's trace context, and
	// returns the turn's own.
	Trace func(parent string) string
}

// BeginStep closes the step before, moves the inbox into the transcript and
// makes the attempt the only one that may write.
type BeginStep struct {
	protocol.Attempt
	// Policy is given the turn's agent. Its error is returned as it is.
	Policy func(agent string) (Policy, error)
}

// Begun is an attempt that may go ahead, or else the result to return for it.
type Begun struct {
	Result *protocol.StepResult

	Scope     stretto.Scope
	Output    json.RawMessage
	Trace     string
	Header    protocol.Header
	FirstCall int
	Subagent  bool
	// Overlap is how much sooner the step before ended than if its calls had
	// waited for the message's end.
	Overlap time.Duration

	Messages   int
	Summarised int
	Tokens     int64
	TokensAt   int
	Memory     request.Memory
	Calls      request.Calls // of the step before
}

func (in BeginStep) apply(s *state, c *Conversation) (b Begun, _ error) {
	at := in.Attempt
	if c.Step.Streaming && c.Active == at.Turn && c.Step.N == at.Step && c.Step.Attempt < at.Attempt {
		s.salvage(c, 0, "the attempt was abandoned")
	}
	if b.Result = s.stepResult(c, at); b.Result != nil {
		return b, nil
	}
	if c.Step.N == at.Step && c.Step.Attempt >= at.Attempt {
		b.Result = &protocol.StepResult{Attempt: c.Step.Attempt, Failure: &protocol.Failure{Message: "the workflow was reset", Outage: true}}
		return b, nil
	}
	for _, e := range c.Undelivered {
		s.expect(c, kindInbox, e.N, 1)
	}
	s.expect(c, kindMemory, 0, 1)
	s.expect(c, kindHeader, at.Turn, 1)
	s.expect(c, kindResult, c.Step.First, c.Step.Calls)
	tn := s.turn(c, at.Turn)
	p, err := in.Policy(tn.Agent)
	switch {
	case err != nil:
		return b, err
	case p.Queue != "":
		return Begun{Result: &protocol.StepResult{Redirect: p.Queue}}, nil
	case !s.takeSlot(c, protocol.TurnWorkflow(c.ID, at.Turn)):
		return Begun{Result: &protocol.StepResult{Queued: true}}, nil
	case !c.Begun:
		s.beginTurn(c, tn, p)
	}
	b.Overlap, b.Calls = s.overlap(c), s.lastCalls(c)
	s.closeStep(c)
	if end := s.mustEnd(c, at, p.Limits); end.Status != "" {
		s.finishTurn(c, end)
		b.Result = &protocol.StepResult{Status: end.Status, Agent: tn.Agent}
		return b, nil
	}
	s.deliver(c, true)
	s.moveStep(c, step{N: at.Step, Attempt: at.Attempt, Streaming: true, Width: p.Width, First: c.Calls + 1})
	s.emit(c, stretto.Event{Type: stretto.EventStepStarted, Turn: at.Turn, Step: at.Step, Model: p.Model})
	b.Scope, b.Output, b.Trace, b.FirstCall, b.Subagent = c.Scope, tn.Output, tn.Trace, c.Step.First, c.isSubagent()
	b.Messages, b.Summarised, b.Tokens, b.TokensAt = c.Messages, c.Summarised, c.Tokens, c.TokensAt
	b.Header = s.header(c, at.Turn)
	b.Memory = get[request.Memory](s, c.key(kindMemory, 0))
	return b, nil
}

// mustEnd says why the turn may not take a step, if it may not.
func (s *state) mustEnd(c *Conversation, at protocol.Attempt, limits stretto.Limits) Ending {
	if c.Step.Stop == stretto.StopRefusal {
		return Ending{stretto.StatusRefused, stretto.CodeRefused, c.Step.Refusal}
	}
	if at.Step > limits.MaxSteps {
		return OutOfSteps(limits.MaxSteps)
	}
	if reason := s.overBudget(c, at.Turn); reason != "" {
		return Ending{stretto.StatusLimitReached, stretto.CodeMaxTokens, reason}
	}
	return Ending{}
}

// OutOfSteps is the ending of a turn that has used its steps.
func OutOfSteps(n int) Ending {
	return Ending{stretto.StatusLimitReached, stretto.CodeMaxSteps, fmt.Sprintf("the turn reached max_steps (%d)", n)}
}

// stepResult returns what is already stored for a step, so that a repeat of any kind asks no model.
func (s *state) stepResult(c *Conversation, at protocol.Attempt) *protocol.StepResult {
	switch tn := s.turn(c, at.Turn); {
	case c.Active != at.Turn:
		if tn.Status == "" {
			s.fail(Errorf(stretto.ErrConflict, "turn %d of %q is still queued", at.Turn, c.ID))
		}
		return &protocol.StepResult{Status: tn.Status, Agent: tn.Agent}
	case c.Cancelling:
		return &protocol.StepResult{Cancelled: true}
	case at.Step < c.Step.N:
		return &protocol.StepResult{SkipTo: c.Step.N}
	case at.Step > c.Step.N || c.Step.Stop == "":
		return nil
	default:
		r := &protocol.StepResult{Stop: c.Step.Stop, Width: c.Step.Width, Attempt: c.Step.Attempt, Agent: tn.Agent}
		for _, k := range s.stepCalls(c) {
			policy := k.Policy
			policy.Started = k.stage() != Sealed && c.Step.Stop != stretto.StopEnd
			r.Calls = append(r.Calls, policy)
		}
		return r
	}
}

// Holds reports whether the attempt may still write.
func (c *Conversation) Holds(at protocol.Attempt) bool {
	return c.Active == at.Turn && !c.Cancelling && c.Step.Streaming && c.Step.N == at.Step && c.Step.Attempt == at.Attempt
}

// closeStep gives each of the step's calls a result, and adds those to the
// transcript in the order asked.
func (s *state) closeStep(c *Conversation) {
	if c.Step.stage() != stepCalling {
		return
	}
	var parts []stretto.Part
	notRun := prompts.MessageCut(c.Step.Stop)
	if c.Step.Stop == stretto.StopEnd || c.Cancelling {
		notRun = prompts.TurnStopped
	}
	for _, k := range s.stepCalls(c) {
		switch {
		case k.Task != 0:
			parts = append(parts, k.resultParts(prompts.Placeholder(protocol.TaskID(k.Task), k.Tool))...)
			if k.Policy.Class.Writes() {
				notRun = prompts.BehindTask(k.Tool, protocol.TaskID(k.Task))
			}
			continue
		case k.State == Waiting || k.State == Running:
			if s.cancelCall(c, k); k.State != Done {
				s.finishCall(c, k, Result{Result: prompts.Abandoned(k.Policy.Class)})
			}
		case k.State != Done:
			s.finishCall(c, k, Result{Result: notRun})
		}
		if k.Policy.Blocks(k.Outcome) {
			notRun = prompts.Behind(k.Tool, k.Outcome)
		}
		kind := kindResult
		if k.Clipped {
			kind = kindShown
		}
		parts = append(parts, k.resultParts(get[stretto.Result](s, c.key(kind, k.Policy.N)))...)
		for _, n := range k.Delivers {
			c.Undelivered = slices.DeleteFunc(c.Undelivered, func(e entry) bool { return e.N == n })
			s.put(c.key(kindInbox, n), nil)
		}
	}
	s.record(c, stretto.Message{Role: stretto.RoleTool, Parts: parts, Step: c.Step.N})
	if c.Step.Stop == stretto.StopBroken && c.Step.Refusal != "" { // the runtime refused the rest of the message
		s.record(c, stretto.Message{Role: stretto.RoleNotice, Parts: []stretto.Part{{Type: stretto.PartText, Text: c.Step.Refusal}}})
	}
	closed := c.Step
	closed.Calls = 0
	s.moveStep(c, closed)
}

// overlap estimates what starting at the seal saved the step: its calls, moved
// so that none starts before the message ended, would have finished that much later.
func (s *state) overlap(c *Conversation) time.Duration {
	actual, groupStart, late := c.Step.Ended, c.Step.Ended, c.Step.Ended
	var before order.Call
	for _, k := range s.stepCalls(c) {
		if k.Started == 0 || k.Finished == 0 || k.Task != 0 {
			continue
		}
		if !k.Policy.Overlaps(before) {
			groupStart = late
		}
		before = k.Policy.Call
		actual, late = max(actual, k.Finished), max(late, groupStart+k.Finished-k.Started)
	}
	return max(0, late.sub(actual))
}

// lastCalls describes the calls of the step that is about to be closed.
func (s *state) lastCalls(c *Conversation) (calls request.Calls) {
	for _, k := range s.stepCalls(c) {
		calls.Wrote = calls.Wrote || k.Policy.Class.Writes()
		if k.Finished != 0 {
			calls.Took = max(calls.Took, k.Finished.sub(cmp.Or(k.Started, c.Step.Ended)))
		}
	}
	return calls
}

// StopLoop ends a turn that is going round in circles, in place of the attempt's request.
type StopLoop struct{ protocol.Attempt }

func (in StopLoop) apply(s *state, c *Conversation) (*protocol.StepResult, error) {
	if c.Holds(in.Attempt) {
		s.withdrawStep(c)
		s.finishTurn(c, Ending{stretto.StatusLimitReached, stretto.CodeLoop, "the model kept making the same calls and getting the same results"})
	}
	return s.endedStep(c, in.Attempt)
}

func (s *state) withdrawStep(c *Conversation) {
	withdrawn := c.Step
	withdrawn.Streaming = false
	s.moveStep(c, withdrawn)
}

// endedStep is stepResult for an attempt that has had its last word.
func (s *state) endedStep(c *Conversation, at protocol.Attempt) (*protocol.StepResult, error) {
	if r := s.stepResult(c, at); r != nil {
		return r, nil
	}
	return nil, ErrSuperseded
}
