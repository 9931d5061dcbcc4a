package engine

import (
	"cmp"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
)

// Claim takes a call if nobody has, or if its worker has gone and its effect
// lets it run again. The bid has won if the call is then running under its token.
//
// A worker bids only for calls that it is not running, so a claim of its own
// under another token is one that it has lost track of.
type Claim struct {
	Checked
	Owner, Token string
	// Remote hands the call to a BackgroundTool workflow instead.
	Remote *protocol.Remote
}

func (in Claim) apply(s *state, c *Conversation) (CallView, error) {
	k := s.call(c, in.Call)
	switch {
	case s.prepare(c, k, in.Checked) && (k.Task != 0 || s.takeSlot(c, protocol.TurnWorkflow(c.ID, k.Turn))):
		k.Started, k.Remote = s.now, in.Remote
		s.moveCall(c, k, Running)
	case k.State != Running, k.Remote != nil, k.Token == in.Token, k.Owner != in.Owner && s.alive(k.Owner), !s.survivesItsWorker(c, k):
		return s.viewCall(c, k), nil
	default:
		s.notify(CallTopic(c.Key, k.Policy.N)) // in case the old execution is only frozen
	}
	if k.Remote != nil {
		c.Background = append(without(c.Background, k.Policy.N), k.Policy.N)
	} else {
		k.Owner, k.Token, k.Executions, k.HandedOver = in.Owner, in.Token, k.Executions+1, 0
	}
	s.emit(c, k.event(stretto.EventToolStarted))
	return s.viewCall(c, k), nil
}

func (s *state) alive(worker string) bool { return s.exists(Key{Kind: KindLease, Name: worker}) }

// survivesItsWorker decides a running call whose worker has died: it may run again, or else it is finished here.
func (s *state) survivesItsWorker(c *Conversation, k *call) bool {
	var r Result
	switch {
	case k.Cancel:
		r.Result = prompts.Abandoned(k.Policy.Class)
	case k.Policy.Class == order.Write:
		r.Result = prompts.LostWrite
	case k.Started.add(k.Policy.Timeout) <= s.now:
		r.Result = prompts.TimedOut(k.Policy)
	case k.Executions >= protocol.MaxExecutions:
		r.Result = prompts.KeepsLosingWorkers(k.Executions)
	default:
		return true
	}
	s.finishCall(c, k, r)
	return false
}

// HandOver records that a worker which lacks a call's tool has left it to
// another, and returns how long it has been since the first did.
type HandOver protocol.CallRef

func (in HandOver) apply(s *state, c *Conversation) (time.Duration, error) {
	k := s.call(c, in.Call)
	if k.State == Done {
		return 0, nil
	}
	k.HandedOver = cmp.Or(k.HandedOver, s.now)
	return s.now.sub(k.HandedOver), nil
}

// Adopt tells a BackgroundTool workflow about its call, and claims a remote one under Token.
type Adopt struct {
	protocol.CallRef
	Token string
}

func (in Adopt) apply(s *state, c *Conversation) (a protocol.Adoption, _ error) {
	k := s.call(c, in.Call)
	s.expect(c, kindHeader, k.Turn, 1)
	if k.State == Running && k.Remote != nil && (k.Token == "" || k.Token == in.Token || s.survivesItsWorker(c, k)) {
		if k.Token != in.Token {
			k.Token, k.Executions = in.Token, k.Executions+1
		}
		a.Remote, a.Token, a.Key, a.Arguments = k.Remote, in.Token, s.viewCall(c, k).IdempotencyKey, s.arguments(c, k)
		a.Remaining = max(k.Started.add(k.Policy.Timeout).sub(s.now), time.Second)
	}
	a.Unclaimed = k.Task != 0 && k.State != Running && k.State != Done
	if a.Unclaimed && k.stage() == Waiting && !s.expired(k) {
		a.Waiting, a.Wait = k.Waiting, s.patience(k)
	}
	a.Call, a.Agent, a.Task, a.Outcome, a.Header = k.Policy, k.Agent, k.Task, k.Outcome, s.header(c, k.Turn)
	return a, nil
}

// Progress records what a running call says of itself.
type Progress struct {
	protocol.CallRef
	Token string
	Lines []string
}

func (in Progress) apply(s *state, c *Conversation) (None, error) {
	if k := s.call(c, in.Call); k.State == Running && k.Token == in.Token {
		for _, line := range in.Lines {
			e := k.event(stretto.EventToolProgress)
			e.Text = line
			s.emit(c, e)
		}
	}
	return None{}, nil
}
