package engine

import (
	"cmp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

func (s *state) newTurn(c *Conversation, cause stretto.Cause) *turn {
	c.Turns++
	tn := &turn{N: c.Turns, Agent: c.Agent, Cause: cause, Accepted: s.now, Seq: c.Seq}
	s.put(c.key(KindTurn, tn.N), tn)
	return tn
}

// advance gives an idle conversation its next turn, or settles it. Because it
// runs in the command that ended a turn or a task, nothing can be stranded
// between the two.
func (s *state) advance(c *Conversation) {
	if c.Active != 0 {
		return
	}
	if c.Continuation != 0 { // its wake-ups come before the next continuation
		if s.wakeUp(c) || len(c.Live) > 0 {
			return
		}
		s.finishContinuation(c)
	}
	switch {
	case len(c.Queued) > 0:
		tn := s.turn(c, c.Queued[0])
		c.Active, c.Queued = tn.N, c.Queued[1:]
		c.Undelivered = append(c.Undelivered, entry{N: tn.Inbox})
		c.WakeupsOff, c.Wakeups = false, 0
		if tn.Continuation != nil {
			c.Continuation = tn.N
			s.moveSubagent(c, stretto.TaskAccepted)
		}
	case !c.isSubagent() && s.wakeUp(c):
	case len(c.Live) == 0 && c.Busy:
		c.Busy = false
		settled := stretto.Event{Type: stretto.EventSettled}
		if c.Closing {
			settled.Status = stretto.StatusCancelled
		}
		s.emit(c, settled)
		s.wakeWatchers(c)
	}
	s.joinLine(c)
}

// wakeUp makes one turn for all the reports that wait, if waking is allowed.
func (s *state) wakeUp(c *Conversation) bool {
	if c.WakeupsOff || c.Wakeups >= c.MaxWakeups || c.wakingTask() == 0 {
		return false
	}
	output := s.turn(c, cmp.Or(c.Continuation, c.Turns)).Output
	tn := s.newTurn(c, stretto.CauseTask)
	tn.ContinuationOf, tn.Output = c.Continuation, output
	s.putHeader(c.key(kindHeader, tn.N), s.wakingHeader(c))
	c.Active, c.Busy, c.Wakeups = tn.N, true, c.Wakeups+1
	return true
}

func (c *Conversation) wakingTask() int { return c.waking().Task }

// waking is the first report that calls for a wake-up, if any does.
func (c *Conversation) waking() entry {
	for _, e := range c.Undelivered {
		if e.Task != 0 && !e.Quiet {
			return e
		}
	}
	return entry{}
}

func (s *state) beginTurn(c *Conversation, tn *turn, p Policy) {
	c.Stopper = protocol.Stopper{}
	c.Begun, c.Reflects, c.MaxWakeups, c.Agent = true, p.Reflect, p.Limits.MaxWakeups, cmp.Or(c.Agent, p.Agent)
	if p.NoWake {
		c.MaxWakeups = 0
	}
	tn.Agent, tn.Budget = p.Agent, p.Limits.MaxTokens
	if p.Trace != nil {
		tn.Trace = p.Trace(tn.Trace)
	}
	e := stretto.Event{Type: stretto.EventTurnStarted, Turn: tn.N, Agent: tn.Agent, Cause: tn.Cause, Sender: s.header(c, tn.N).Sender()}
	if tn.Cause == stretto.CauseTask {
		e.Task = protocol.TaskID(c.wakingTask())
	}
	s.emit(c, e)
	s.deliver(c, true)
}

// Ending is how a turn ends. The zero value means that it goes on.
type Ending struct {
	Status stretto.Status
	Code   stretto.Code
	Error  string
}

var cancelled = Ending{Status: stretto.StatusCancelled, Code: stretto.CodeCancelled}

// finishTurn ends the current turn, leaving a transcript that a vendor accepts.
func (s *state) finishTurn(c *Conversation, end Ending) {
	if c.Step.Streaming {
		s.salvage(c, 0, end.Error)
	}
	s.closeStep(c)
	s.deliver(c, false) // a steer that came too late is there for the next turn
	answer := s.conclude(c, s.turn(c, c.Active), end)

	// A wake-up that could not begin would be made again at once.
	c.WakeupsOff = c.WakeupsOff || end.Status == stretto.StatusCancelled || !c.Begun
	s.moveStep(c, step{})
	s.endPlace(c)
	c.Status = end.Status
	c.Active, c.Begun, c.Cancelling, c.MessagesSeq = 0, false, false, c.Seq
	if c.Continuation != 0 {
		s.afterSubagentTurn(c, answer)
	}
	s.advance(c)
}

// conclude records a turn's answer. It is the only source of turn_finished for a turn that ran here.
func (s *state) conclude(c *Conversation, tn *turn, end Ending) stretto.Answer {
	tn.Status = end.Status
	s.notify(TurnTopic(c.Key))
	a := stretto.Answer{Conversation: c.ID, Turn: tn.N, Status: end.Status, Code: end.Code, Error: end.Error, Usage: tn.Usage}
	if tn.TextAt != 0 {
		a.Text = get[stretto.Message](s, c.key(KindMessage, tn.TextAt)).Text()
	}
	if tn.Typed {
		a.Text = schema.Unfence(a.Text)
	}
	s.put(c.key(kindAnswer, tn.N), &a)
	e := finished(a)
	if a.Status == stretto.StatusCompleted {
		e.SavedMS = tn.Saved.Milliseconds()
	}
	if a.Status == stretto.StatusCancelled {
		e.By, e.Reason = c.Stopper.By, c.Stopper.Reason
	}
	s.emit(c, e)
	return a
}

func finished(a stretto.Answer) stretto.Event {
	return stretto.Event{Type: stretto.EventTurnFinished, Turn: a.Turn, Status: a.Status, Code: a.Code, Text: a.Text, Error: a.Error, Usage: &a.Usage}
}

func (s *state) answer(c *Conversation, turn int) stretto.Answer {
	return get[stretto.Answer](s, c.key(kindAnswer, turn))
}

// CloseTurn ends a turn from outside. Its running calls are cancelled first;
// unless forced, the turn stays open while any has yet to return.
type CloseTurn struct {
	protocol.TurnRef
	Ending
	Force bool
	// Stopper is who cancelled or terminated it in Temporal.
	Stopper protocol.Stopper
}

// Closed is the turn's status, if it has ended, and whether this command ended it.
type Closed struct {
	Status stretto.Status
	Now    bool
}

func (in CloseTurn) apply(s *state, c *Conversation) (out Closed, _ error) {
	tn := s.turn(c, in.Turn)
	switch {
	case tn.Status != "":
	case c.Active != in.Turn:
		s.dequeue(c, tn)
	default:
		if c.Cancelling = c.Cancelling || in.Status == stretto.StatusCancelled; c.Cancelling {
			in.Ending = cancelled
		}
		c.Stopper = cmp.Or(c.Stopper, in.Stopper)
		s.stopCalls(c)
		if out.Now = in.Force || c.Step.Running == 0; out.Now {
			s.finishTurn(c, in.Ending)
		}
	}
	if out.Status = tn.Status; out.Status != "" {
		c.dropLead(in.Turn+1, 0)
		s.arrive(c, in.Turn)
	}
	return out, nil
}

// Watch returns the answer that a conversation settled on after a turn. If it
// has not settled, the workflow is woken when it does.
type Watch protocol.Watch

func (in Watch) apply(s *state, c *Conversation) (*stretto.Answer, error) {
	if c.Busy {
		if !slices.Contains(c.Watchers, in.Workflow) {
			c.Watchers = append(c.Watchers, in.Workflow)
		}
		return nil, nil
	}
	last := c.Turns
	for last > in.Turn && s.turn(c, last).Cause != stretto.CauseTask {
		last--
	}
	a := s.answer(c, last)
	if c.Closing && a.Status == stretto.StatusCompleted { // cancelled while it waited for its tasks
		a.Status, a.Code = stretto.StatusCancelled, stretto.CodeCancelled
	}
	return &a, nil
}

func (s *state) wakeWatchers(c *Conversation) {
	for _, id := range c.Watchers {
		s.signal(c, id)
	}
	c.Watchers = nil
}
