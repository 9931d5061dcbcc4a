package engine

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
)

// A pending call waits for someone outside: for an approval or an external
// result. It is listed in its conversation and in every ancestor.

// KindAsked is an [*Asked], by call, while that is pending.
const KindAsked Kind = "asked"

// Asked is when a call became pending.
type Asked struct {
	At   int64            `json:"at"` // in Unix milliseconds
	For  protocol.Waiting `json:"for"`
	Root int64            `json:"root"`
}

// AwaitOutside makes a call pending. A zero expiry waits forever.
type AwaitOutside struct {
	Checked
	For    protocol.Waiting
	Expiry time.Duration
	// For an approval: the schema without which it cannot be edited, and when
	// the wait is to become a task, if ever.
	Schema       json.RawMessage
	OffloadAfter time.Duration
}

func (in AwaitOutside) apply(s *state, c *Conversation) (CallView, error) {
	k, approval := s.call(c, in.Call), in.For == protocol.WaitApproval
	if approval && k.stage() == Prepared || !s.prepare(c, k, in.Checked) || approval && s.remembers(c, k.Tool) {
		return s.viewCall(c, k), nil
	}
	e := k.event(stretto.EventApprovalRequested)
	if !approval {
		s.emit(c, k.event(stretto.EventToolStarted))
		e.Type = stretto.EventResultRequested
	}
	if s.wait(c, k, in.For, in.Expiry); in.OffloadAfter > 0 {
		k.OffloadAt = s.now.add(in.OffloadAfter)
	}
	if s.put(c.key(KindAsked, in.Call), &Asked{At: int64(s.now), For: in.For, Root: c.Root}); in.Schema != nil {
		s.put(c.key(kindSchema, in.Call), &in.Schema)
	}
	e.Arguments, e.Expires = s.arguments(c, k), k.Deadline.time()
	s.surface(c, e)
	for _, a := range s.lineage(c) {
		a.PendingCalls = append(a.PendingCalls, callPath(a, c, k))
		s.clock(a)
	}
	return s.viewCall(c, k), nil
}

func (s *state) unlist(c *Conversation, k *call) {
	if !slices.Contains(c.PendingCalls, callPath(c, c, k)) {
		return
	}
	s.put(c.key(KindAsked, k.Policy.N), nil)
	s.put(c.key(kindSchema, k.Policy.N), nil)
	for _, a := range s.lineage(c) {
		a.PendingCalls = without(a.PendingCalls, callPath(a, c, k))
		s.clock(a)
	}
}

func callPath(from, owner *Conversation, k *call) string {
	return strings.TrimPrefix(protocol.Path(from.ID, owner.ID)+"."+protocol.CallID(k.Policy.N), ".")
}

// surface emits a call's event in its conversation and, for a subagent, at the root too.
func (s *state) surface(c *Conversation, e stretto.Event) {
	e.Task = "" // here it names the subagent that asks
	s.emit(c, e)
	if line := s.lineage(c); len(line) > 1 {
		root, top := line[len(line)-1], line[len(line)-2]
		e.Task = protocol.Path(root.ID, c.ID)
		e.Call, e.Turn, e.Step = e.Task+"."+e.Call, 0, 0
		if top.Continuation != 0 && s.continuation(top, top.Continuation).ParentTurn == root.Active {
			e.Turn = root.Active
		}
		s.emit(root, e)
	}
}

// pendingCall returns a call that waits for what, or refuses.
func (s *state) pendingCall(root *Conversation, path string, what protocol.Waiting) (c *Conversation, k *call, err error) {
	switch c, k = s.namedCall(root, path); {
	case k.Waiting != what && (what != protocol.WaitApproval || !k.Decided):
		err = Errorf(stretto.ErrNotFound, "call %s has not asked for any %s", path, what)
	case k.Waiting != what || k.stage() != Waiting:
		err = Errorf(stretto.ErrConflict, "call %s no longer waits for its %s: it has one already, or was cancelled", path, what)
	case s.expired(k):
		err = Errorf(stretto.ErrConflict, "call %s no longer waits for its %s: the wait has expired", path, what)
	}
	return c, k, err
}

// PostResult stores the result of an external call, for a worker to take through the hooks.
type PostResult struct {
	protocol.Ref
	Path   string
	Result stretto.Result
}

func (in PostResult) apply(s *state, root *Conversation) (None, error) {
	c, k, err := s.pendingCall(root, in.Path, protocol.WaitResult)
	if err != nil {
		return None{}, err
	}
	if limit := s.catalog(c.Queue).Limits.MaxResultBytes; len(in.Result.Text)+Size(in.Result.Media) > limit {
		return None{}, Errorf(stretto.ErrTooLarge, "the result is larger than max_result_bytes (%d)", limit)
	}
	s.put(c.key(kindResult, k.Policy.N), &in.Result)
	s.moveCall(c, k, Ready)
	s.wakeTurn(c, k)
	return None{}, nil
}

// Collect ends a pending call's wait. If that has expired, the call is now done.
type Collect protocol.CallRef

// Collected is a call, with the result that was posted for it if there is one.
type Collected struct {
	CallView
	Posted *stretto.Result
}

func (in Collect) apply(s *state, c *Conversation) (out Collected, _ error) {
	k := s.call(c, in.Call)
	switch stage := k.stage(); {
	case stage == Ready:
		out.Posted = find[stretto.Result](s, c.key(kindResult, in.Call))
	case stage != Waiting || !s.expired(k):
	case k.Waiting == protocol.WaitApproval:
		s.decide(c, k, Decide{By: "expiry", Reason: prompts.ApprovalExpired})
	default:
		s.finishCall(c, k, Result{Result: prompts.NothingPosted})
	}
	out.CallView = s.viewCall(c, k)
	return out, nil
}
