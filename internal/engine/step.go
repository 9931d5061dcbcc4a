package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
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
	Queue   string // the agent's own task queue, if it has one
	Limits  stretto.Limits
	Quotas  []stretto.Quota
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
	Queue string // that it came from
	// Policy is given the turn's agent. Its error is returned as it is.
	Policy func(agent string) (Policy, error)
}

// Begun is an attempt that the asker is to run; or else the result to return
// for it; or else, with a Seal, one that is running ahead.
type Begun struct {
	Followed
	Ended bool // the turn could take no more steps

	Scope     stretto.Scope
	Output    json.RawMessage
	Trace     string
	Header    protocol.Header
	Tools     []stretto.ToolSpec // that the turn's message brought
	FirstCall int
	Subagent  bool
	// Overlap is how much sooner the step before ended than if its calls had
	// waited for the message's end.
	Overlap time.Duration

	Messages   int
	Rewinds    int
	Summarised int
	Tokens     int64
	TokensAt   int
	Memory     request.Memory
	Calls      request.Calls // of the step before
	// Latest are the transcript's last messages, which are all that a worker that ran the step before lacks.
	Latest []stretto.Message
}

func (in BeginStep) apply(s *state, c *Conversation) (b Begun, _ error) {
	at := in.Attempt
	if c.Step.Streaming && c.Active == at.Turn && c.Step.N == at.Step && c.Step.Attempt < at.Attempt {
		s.salvage(c, 0, "the attempt was abandoned")
	}
	c.dropLead(at.Turn, at.Step)
	s.arrive(c, at.Turn)
	if s.stepResult(c, at) != nil || c.Step.N == at.Step && c.Step.Attempt >= at.Attempt {
		b.Followed = Follow{at}.read(s, c)
		c.tell(at, b.Result)
		return b, nil
	}
	s.expectStep(c)
	p, err := in.Policy(s.turn(c, at.Turn).Agent)
	switch {
	case err != nil:
	case p.Queue != "" && p.Queue != in.Queue:
		b.Result = &protocol.StepResult{Redirect: p.Queue}
	case !s.takePlace(c, p), !s.takeSlot(c, protocol.TurnWorkflow(c.ID, at.Turn)):
		b.Result = &protocol.StepResult{Queued: true}
	default:
		b = s.beginStep(c, at, p)
	}
	return b, err
}

// expectStep has all that beginStep loads fetched together.
func (s *state) expectStep(c *Conversation) {
	for _, e := range c.Undelivered {
		s.expect(c, kindInbox, e.N, 1)
	}
	s.expect(c, KindTurn, c.Active, 1)
	s.expect(c, kindMemory, 0, 1)
	s.expect(c, kindHeader, c.Active, 1)
	s.expect(c, KindMessage, c.Messages, min(c.Messages, 1))
	s.expect(c, KindCall, c.Step.First, c.Step.Calls)
	s.expect(c, kindResult, c.Step.First, c.Step.Calls)
}

func (s *state) beginStep(c *Conversation, at protocol.Attempt, p Policy) (b Begun) {
	tn, seen := s.turn(c, at.Turn), max(c.Messages-1, 0)
	if !c.Begun {
		s.beginTurn(c, tn, p)
	}
	b.Overlap, b.Calls = s.overlap(c), s.lastCalls(c)
	tn.Saved += b.Overlap
	s.closeStep(c)
	if end := s.mustEnd(c, at, p); end.Status != "" {
		s.finishTurn(c, end)
		b.Result, b.Ended = &protocol.StepResult{Status: end.Status, Agent: tn.Agent}, true
		return b
	}
	s.deliver(c, true)
	s.moveStep(c, step{N: at.Step, Attempt: at.Attempt, Model: at.Model, Streaming: true, Width: p.Width, First: c.Calls + 1})
	s.emit(c, stretto.Event{Type: stretto.EventStepStarted, Turn: at.Turn, Step: at.Step, Model: p.Model})
	b.Scope, b.Output, b.Trace, b.FirstCall, b.Subagent = c.Scope, tn.Output, tn.Trace, c.Step.First, c.isSubagent()
	b.Messages, b.Summarised, b.Tokens, b.TokensAt = c.Messages, c.Summarised, c.Tokens, c.TokensAt
	b.Header, b.Tools, b.Rewinds = s.header(c, at.Turn), s.tools(c, tn), c.Rewinds
	b.Memory = get[request.Memory](s, c.key(kindMemory, 0))
	for n := seen + 1; n <= c.Messages; n++ {
		b.Latest = append(b.Latest, get[stretto.Message](s, c.key(KindMessage, n)))
	}
	return b
}

// mustEnd says why the turn may not take a step, if it may not.
func (s *state) mustEnd(c *Conversation, at protocol.Attempt, p Policy) Ending {
	if c.Step.Stop == stretto.StopRefusal {
		return Ending{stretto.StatusRefused, stretto.CodeRefused, c.Step.Refusal}
	}
	if at.Step > p.Limits.MaxSteps {
		return OutOfSteps(p.Limits.MaxSteps)
	}
	if reason := s.overBudget(c, at.Turn); reason != "" {
		return Ending{stretto.StatusLimitReached, stretto.CodeMaxTokens, reason}
	}
	if reason := s.overQuota(c.Scope, p.Quotas); reason != "" {
		return Ending{stretto.StatusLimitReached, stretto.CodeQuota, reason}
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
		calls := s.policies(c, c.Step.First, c.Step.Calls)
		return &protocol.StepResult{Stop: c.Step.Stop, Calls: calls, Width: c.Step.Width, Attempt: c.Step.Attempt, Agent: tn.Agent}
	}
}

// policies are calls as the Turn is told of them.
func (s *state) policies(c *Conversation, first, count int) (all []protocol.Call) {
	s.expect(c, KindCall, first, count)
	for n := first; n < first+count; n++ {
		k := s.call(c, n)
		all = append(all, k.Policy)
		all[n-first].Started, all[n-first].Outcome = k.stage() != Sealed && c.Step.Stop != stretto.StopEnd, k.shownOutcome()
	}
	return all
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
			parts = append(parts, k.resultParts(k.placeholder())...)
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
	if i := slices.Index(c.Lead, lead{Turn: c.Active, Step: c.Step.N}); i >= 0 {
		c.Lead[i].First, c.Lead[i].Calls = c.Step.First, c.Step.Calls
	}
	closed := c.Step
	closed.Calls = 0
	s.moveStep(c, closed)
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
