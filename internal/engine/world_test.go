package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

const slotLimit = 2

// world plays users, workflows, workers and models against the engine. It keeps
// every command that it has sent, and sends old ones again at any later time.
type world struct {
	*testing.T
	*memory
	*rand.Rand
	limits   stretto.Limits
	quotas   []stretto.Quota
	faulty   bool // loads fail now and then
	ahead    bool
	ranAhead int
	admitted int
	sent     []func()
	streams  []*stream
	worker   int
	serial   int
	// turns are those that message ids were given, by life and id.
	turns map[string]protocol.TurnRef
}

// stream is what a model has written in one attempt.
type stream struct {
	at             protocol.Attempt
	first, appends int
	calls, sealed  int
	parts          []stretto.Part
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, memory: newMemory(), Rand: rand.New(rand.NewPCG(seed, 0)), limits: stretto.DefaultLimits(), turns: map[string]protocol.TurnRef{}}
	w.limits.MaxSteps, w.limits.MaxQueuedMessages, w.limits.MaxActiveTasks, w.limits.Subagents.MaxConcurrent = 2+int(seed%4), 3, 2, slotLimit
	w.set(Key{Kind: KindCatalog, Name: "q"}, NewCatalog([]stretto.Agent{{Name: "a", Limits: w.limits}}, w.limits))
	w.replaceWorker()
	return w
}

func pick[T any](w *world, list ...T) T { return list[w.IntN(len(list))] }

func (w *world) unique() string { w.serial++; return fmt.Sprint("x", w.serial) }

func (w *world) workerID() string { return fmt.Sprint("w", w.worker) }

func (w *world) replaceWorker() {
	w.set(Key{Kind: KindLease, Name: w.workerID()}, nil)
	w.worker++
	w.set(Key{Kind: KindLease, Name: w.workerID()}, true)
}

// send applies a command now, and again whenever the world likes. Then is given each result.
func send[R any](w *world, cmd Command[R], then ...func(R)) {
	once := func() {
		if w.failAt = 0; w.faulty && w.IntN(3) == 0 {
			w.failAt = 1 + w.IntN(8)
		}
		doomed := w.failAt > 0
		result, err := offering(w, cmd)
		switch {
		case doomed && w.failAt <= 0:
			require.ErrorIs(w, err, errLoad, "%T went on from a failed load", cmd)
		case err == nil:
			for _, fn := range then {
				fn(result)
			}
		default:
			require.NotContains(w, err.Error(), "cannot go from", "%#v", cmd)
			require.True(w, protocol.Refusal(err) != nil || errors.Is(err, ErrSuperseded), "%T: %v", cmd, err)
		}
		w.failAt = 0
		w.serveLine()
	}
	w.sent = append(w.sent, once)
	once()
}

// offering applies a command. In a world that runs ahead, it may come with an offer that takes whatever it can.
func offering[R any](w *world, cmd Command[R]) (R, error) {
	switch any(cmd).(type) {
	case Append, FinishStep, FinishCall, Notice:
		if w.ahead && w.IntN(4) > 0 {
			offer := Offer{Owner: w.workerID(), Token: w.unique(), Queue: "q"}
			offer.Call = func(protocol.CallRef, CallView) bool { return true }
			var at protocol.Attempt
			offer.Step = func(offered protocol.Attempt, _ string) *Policy {
				at = offered
				return &Policy{Agent: "a", Limits: w.limits, Quotas: w.quotas, Width: 4}
			}
			won, err := apply(w.memory, Ahead[R]{Command: cmd, Offer: offer})
			if err == nil && won.Step != nil && won.Step.Result == nil {
				w.streams = append(w.streams, &stream{at: at, first: won.Step.FirstCall})
				w.ranAhead++
			}
			for _, call := range won.Calls {
				require.Equal(w, order.Read, call.Policy.Class, "only a read starts ahead")
			}
			return won.Result, err
		}
	}
	return apply(w.memory, cmd)
}

// act does one thing at random.
func (w *world) act() {
	w.now = w.now.Add(time.Duration(w.IntN(2000)) * time.Millisecond)
	all := w.conversations()
	if len(all) == 0 || w.IntN(20) == 0 {
		w.user()
		return
	}
	c := pick(w, all...)
	switch n := w.IntN(100); {
	case n < 12:
		pick(w, w.sent...)()
	case n < 15:
		w.interfere(c)
	case n < 16:
		w.replaceWorker()
	case n < 45 && len(w.streams) > 0:
		w.model(pick(w, w.streams[max(0, len(w.streams)-3):]...))
	case n < 80 && c.Calls > 0:
		w.tool(c, max(1, c.Calls-w.IntN(3)))
	default:
		w.turn(c, w.IntN(8) == 0)
	}
}

func (w *world) user() {
	m := Accept{
		Ref: protocol.Ref{Store: "s", Conversation: pick(w, "one", "two")}, Queue: "q", ID: w.unique(),
		Mode: pick(w, stretto.Queue, stretto.Queue, stretto.Steer, stretto.Interrupt), Task: pick(w, "", "", "", "t1", "t1.t1"),
	}
	m.Parts = []stretto.Part{{Type: stretto.PartText, Text: m.ID}}
	send(w, m, func(r Receipt) {
		id := fmt.Sprint(stored[Conversation](w.memory, Key{Kind: KindConversation, Name: m.Conversation}).Key, m.ID)
		if before, repeated := w.turns[id]; repeated {
			require.Equal(w, before, r.TurnRef, "a message's id gets one turn")
		}
		w.turns[id] = r.TurnRef
	})
	if w.ahead {
		send(w, Notice{m.Ref})
	}
}

func (w *world) interfere(c *Conversation) {
	ref, task := c.Ref("s"), protocol.TaskID(1+w.IntN(c.Tasks+1))
	turn := protocol.TurnRef{Ref: ref, Turn: max(1, c.Turns-w.IntN(2))}
	switch w.IntN(9) {
	case 0:
		send(w, Cancel{Ref: ref, Once: w.unique(), Before: pick(w, time.Time{}, w.now.Add(-5*time.Second))})
	case 1:
		send(w, CancelTurn(turn))
	case 2:
		send(w, CancelTask{Ref: ref, Path: task, Quiet: w.IntN(2) == 0})
	case 3:
		send(w, CloseTurn{TurnRef: turn, Ending: Ending{Status: pick(w, stretto.StatusFailed, stretto.StatusCancelled)}, Force: w.IntN(2) == 0})
	case 4:
		send(w, Focus{Ref: ref, Path: pick(w, task, "")})
	case 5:
		w.now = w.now.Add(time.Hour)
		send(w, Expire{Ref: ref})
	case 6:
		send(w, Watch{TurnRef: turn, Workflow: "watcher"})
	case 7:
		send(w, Admit(turn))
	case 8:
		if !c.isSubagent() && w.IntN(3) == 0 {
			send(w, Delete{ref})
		}
	}
}

// turn asks for the next attempt or step, as a Turn workflow does. One that is hasty, as after a reset, does not wait for calls.
func (w *world) turn(c *Conversation, hasty bool) {
	at := protocol.Attempt{TurnRef: protocol.TurnRef{Ref: c.Ref("s"), Turn: c.Active}, Step: max(1, c.Step.N), Attempt: c.Step.Attempt + 1}
	switch {
	case c.Active == 0:
		return
	case c.Cancelling:
		send(w, CloseTurn{TurnRef: at.TurnRef, Ending: Ending{Status: stretto.StatusCancelled}, Force: hasty})
		return
	case !hasty && (c.Step.Streaming || c.Step.Running+c.Step.Waiting > 0):
		return
	case c.Step.Stop != "":
		at.Step, at.Attempt = at.Step+1, 1
	}
	policy := func(string) (Policy, error) {
		return Policy{Agent: "a", Limits: w.limits, Quotas: w.quotas, Width: 4}, nil
	}
	send(w, BeginStep{Attempt: at, Policy: policy}, func(b Begun) {
		if b.Result == nil && b.Seal.Step == 0 {
			w.streams = append(w.streams, &stream{at: at, first: b.FirstCall})
		}
	})
}

func (w *world) model(s *stream) {
	switch n := w.IntN(12); {
	case n < 7:
		next := *s
		next.appends, next.parts = s.appends+1, slices.Clone(s.parts)
		piece := Piece{Delta: stretto.EventText, Text: w.unique()}
		if n < 2 {
			next.parts = append(next.parts, stretto.Part{Type: stretto.PartText, Text: piece.Text})
		} else {
			policy := protocol.Call{Call: order.Call{Class: pick(w, order.Read, order.Idempotent, order.Write, order.Subagent)}, N: s.first + s.calls, Timeout: time.Minute}
			next.parts = append(next.parts, stretto.Part{Type: stretto.PartCall, Call: protocol.CallID(policy.N), Tool: w.unique(), Arguments: json.RawMessage(`{}`)})
			piece, next.calls, next.sealed = Piece{Policy: policy, Parts: next.parts[s.sealed:], Checked: policy.Class == order.Read}, s.calls+1, len(next.parts)
		}
		send(w, Append{Attempt: s.at, N: next.appends, Pieces: []Piece{piece}}, func(None) {
			if s.appends < next.appends {
				*s = next
			}
		})
		w.sent = w.sent[:len(w.sent)-1+min(1, s.appends/next.appends)] // only what was stored may come again
	case n < 8:
		send(w, FailStep{Attempt: s.at, Parts: s.parts, Spent: Spent{ID: w.unique()}})
		send(w, Salvage{Attempt: s.at, Keep: pick(w, 0, s.first)})
	default:
		w.finish(s, pick(w, stretto.StopEnd, stretto.StopEnd, stretto.StopEnd, stretto.StopLength, stretto.StopRefusal))
	}
}

func (w *world) finish(s *stream, stop stretto.StopReason) {
	faulty := w.faulty
	w.faulty = false // a model's last word is repeated until it is stored, and nothing follows it
	send(w, FinishStep{
		Append: Append{Attempt: s.at, N: s.appends + 1}, Parts: s.parts, Stop: stop,
		Spent: Spent{ID: w.unique(), Usage: stretto.Usage{Output: 1}}, Ending: Ending{Status: stretto.StatusCompleted},
	})
	w.faulty = faulty
}

func (w *world) tool(c *Conversation, n int) {
	k := stored[call](w.memory, c.key(KindCall, n))
	ref, task := protocol.CallRef{Ref: c.Ref("s"), Call: n}, protocol.TaskID(1+w.IntN(c.Tasks+1))
	checked, root := Checked{CallRef: ref, Edited: k.Edited}, protocol.Ref{Store: "s", Conversation: protocol.Root(c.ID)}
	path := strings.TrimPrefix(protocol.Path(root.Conversation, c.ID)+"."+protocol.CallID(n), ".")
	result := Result{Result: stretto.Result{Outcome: stretto.OutcomeOK, Text: w.unique()}}
	switch stage, dice := k.stage(), w.IntN(10); {
	case stage == Waiting && k.OffloadAt != 0 && dice < 6:
		send(w, Offload(ref))
	case stage == Waiting && dice < 7:
		send(w, Decide{Ref: root, Path: path, Approve: dice > 1, Arguments: pick(w, nil, nil, json.RawMessage(`{"a":1}`)), Remember: dice == 2})
		send(w, PostResult{Ref: root, Path: path, Result: result.Result})
	case stage == Waiting:
		send(w, Collect(ref))
	case stage == Ready:
		send(w, FinishCall{CallRef: ref, Result: result})
	case stage == Running && dice < 3:
		send(w, Offload(ref))
	case stage == Running && dice < 4:
		send(w, Adopt{CallRef: ref, Token: w.unique()})
	case stage == Running && dice < 8:
		send(w, FinishCall{CallRef: ref, Token: k.Token, Result: result})
	case k.Policy.Class == order.Subagent && stage != Running:
		send(w, Delegate{Checked: checked, Agent: pick(w, "a", "a", ""), Task: task, Text: w.unique(), Background: dice < 5, Limits: w.limits.Subagents})
	case dice == 0:
		send(w, AwaitOutside{Checked: checked, For: pick(w, protocol.WaitApproval, protocol.WaitResult), Expiry: pick(w, 0, 5*time.Second)})
	case dice == 2:
		send(w, AwaitOutside{Checked: checked, For: protocol.WaitApproval, Expiry: pick(w, 0, time.Minute), Schema: json.RawMessage(`{}`), OffloadAfter: time.Millisecond})
	case dice == 1 && k.Task == 0:
		send(w, AwaitTasks{Checked: checked, Tasks: []string{task}})
	default:
		send(w, Claim{Checked: checked, Owner: w.workerID(), Token: w.unique(), Remote: pick(w, nil, nil, nil, &protocol.Remote{Activity: "x"})})
	}
}

// settle lets every actor finish what it has begun, and begin nothing new.
func (w *world) settle() {
	w.faulty = false
	for range 200 {
		busy := false
		for _, listed := range w.conversations() {
			reread := func() *Conversation {
				return stored[Conversation](w.memory, Key{Kind: KindConversation, Name: listed.ID})
			}
			for _, k := range numbers[call](w.memory, listed, KindCall, listed.Calls) {
				ref, done := protocol.CallRef{Ref: listed.Ref("s"), Call: k.Policy.N}, Result{Result: stretto.Result{Outcome: stretto.OutcomeOK}}
				switch {
				case k.State == Running && k.Token == "":
					send(w, Adopt{CallRef: ref, Token: w.unique()})
				case k.State == Running, k.stage() == Ready:
					send(w, FinishCall{CallRef: ref, Token: k.Token, Result: done})
				case k.State == Waiting && (k.Waiting == protocol.WaitApproval || k.Waiting == protocol.WaitResult), k.Task != 0 && k.stage() == Prepared:
					send(w, CancelCall(ref))
				}
			}
			if c := reread(); c.Step.Streaming {
				w.turn(c, true)
			} else {
				w.turn(c, false)
			}
			if c := reread(); c.Step.Streaming && !c.Cancelling {
				w.finish(w.streams[len(w.streams)-1], stretto.StopEnd)
			}
			busy = busy || listed.Busy
		}
		if !busy {
			return
		}
	}
	w.Fatal("a conversation is stuck")
}
