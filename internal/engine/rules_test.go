package engine

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

var seeds = flag.Uint64("seeds", 60, "how many random runs each property test makes")

func TestTheRulesHoldForCommandsInAnyOrderRepeatedAndLate(t *testing.T) {
	seen := map[string]bool{}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { play(newWorld(t, seed), seen) })
	}
	for _, want := range []string{
		"ok", "unknown", "not_run", "denied", "cancelled", "timed_out", "running", "queued", "completed", "budget_exceeded", "broken", "task",
		"approved in the background",
	} {
		assert.True(t, seen[want], "no run reached %q", want)
	}
}

func TestTheRulesHoldWhileWorkersRunAhead(t *testing.T) {
	steps := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.ahead = true
			play(w, map[string]bool{})
			steps += w.ranAhead
		})
	}
	assert.Positive(t, steps)
}

func TestAFailedLoadFailsItsCommandAndChangesNothing(t *testing.T) {
	for seed := range *seeds / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.faulty = true
			play(w, map[string]bool{})
		})
	}
}

func play(w *world, seen map[string]bool) {
	for i := range 600 {
		if w.act(); i%20 == 0 {
			checkCounts(w)
		}
	}
	w.settle()
	checkCounts(w)
	require.Empty(w, every[Slot](w.memory, KindSlot))
	for _, c := range w.conversations() {
		events, messages := numbers[stretto.Event](w.memory, c, KindEvent, int(c.Seq)), numbers[stretto.Message](w.memory, c, KindMessage, c.Messages)
		checkTurns(w, c, events, messages)
		checkCalls(w, c, events, messages)
		checkText(w, events, messages)
		checkReports(w, c, messages)
		for _, k := range numbers[call](w.memory, c, KindCall, c.Calls) {
			if k.Task != 0 && k.Started > stored[task](w.memory, c.key(KindTask, k.Task)).Created {
				seen["approved in the background"] = true
			}
		}
		for _, e := range events {
			seen[string(e.Outcome)], seen[string(e.State)], seen[string(e.Stop)], seen[string(e.Cause)] = true, true, true, true
		}
	}
}

// checkCounts: what a conversation says of its calls, tasks and slot is what their records say.
func checkCounts(w *world) {
	all, held := w.conversations(), 0
	slots := every[Slot](w.memory, KindSlot)
	for _, slot := range slots {
		if slot.Held {
			held++
		}
		require.True(w, slices.ContainsFunc(all, func(c *Conversation) bool { return c.Key == slot.Conv && c.Slot != "" }), "a slot has an owner")
	}
	require.Equal(w, min(len(slots), slotLimit), held, "slots are bounded, and none is idle while a subagent waits")

	pending := map[string][]string{}
	for _, c := range all {
		var counted Conversation
		for _, k := range numbers[call](w.memory, c, KindCall, c.Calls) {
			counted.count(k, 1)
			if k.Policy.Class == order.Write {
				require.LessOrEqual(w, k.Executions, 1, "a write never runs twice")
			}
			for _, a := range all {
				if k.stage() == Waiting && (k.Waiting == protocol.WaitApproval || k.Waiting == protocol.WaitResult) && strings.HasPrefix(c.ID+"/", a.ID+"/") {
					pending[a.ID] = append(pending[a.ID], callPath(a, c, k))
				}
			}
		}
		require.Equal(w, [2]int{counted.Step.Running, counted.Step.Waiting}, [2]int{c.Step.Running, c.Step.Waiting})
		for _, tk := range numbers[task](w.memory, c, KindTask, c.Tasks) {
			require.Equal(w, tk.State.Live(), slices.Contains(c.Live, tk.N))
		}
		require.Equal(w, c.State() != stretto.ConversationSettled, c.Busy)
		require.LessOrEqual(w, len(c.Queued), w.limits.MaxQueuedMessages)
	}
	for _, c := range all {
		require.ElementsMatch(w, pending[c.ID], c.PendingCalls)
	}
}

// checkTurns: turns run one at a time and finish once, and an acknowledged message is in the transcript unless its turn was cancelled first.
func checkTurns(w *world, c *Conversation, events []*stretto.Event, messages []*stretto.Message) {
	finished, started, running := map[int]int{}, map[int]bool{}, 0
	for i, e := range events {
		require.EqualValues(w, i+1, e.Seq)
		switch e.Type {
		case stretto.EventTurnStarted:
			require.Zero(w, running)
			running, started[e.Turn] = e.Turn, true
		case stretto.EventTurnFinished:
			if finished[e.Turn]++; running == e.Turn {
				running = 0
			}
		}
	}
	for n := range c.Turns {
		require.Equal(w, 1, finished[n+1], "turn %d", n+1)
	}
	said := map[string]int{}
	for _, m := range messages {
		if m.Role == stretto.RoleUser {
			said[m.Text()]++
		}
	}
	for _, e := range events {
		if e.Type == stretto.EventMessageAccepted && started[e.Turn] {
			require.Equal(w, 1, said[e.Text], "message %s", e.Text)
		}
	}
}

// checkCalls: each call in the transcript has one result, in the next message and in the order asked, and no other call ran.
func checkCalls(w *world, c *Conversation, events []*stretto.Event, messages []*stretto.Message) {
	ended, ran, kept := map[string][]stretto.Outcome{}, map[string]bool{}, map[string]bool{}
	for _, e := range events {
		ran[e.Call] = ran[e.Call] || e.Type == stretto.EventToolStarted
		if e.Type == stretto.EventToolFinished {
			ended[e.Call] = append(ended[e.Call], e.Outcome)
		}
	}
	var due []string
	for _, m := range append(messages, &stretto.Message{}) {
		var answered, asked []string
		for _, p := range m.Parts {
			if p.Type == stretto.PartCall {
				asked, kept[p.Call] = append(asked, p.Call), true
			} else if m.Role == stretto.RoleTool {
				answered = append(answered, p.Call)
				require.Equal(w, []stretto.Outcome{p.Outcome}, ended[p.Call])
			}
		}
		require.Equal(w, due, answered)
		due = asked
	}
	for n := range c.Calls {
		if id := protocol.CallID(n + 1); !kept[id] {
			require.False(w, ran[id], "call %s ran outside the transcript", id)
		}
	}
}

// checkText: what a reader assembles equals the transcript.
func checkText(w *world, events []*stretto.Event, messages []*stretto.Message) {
	read, kept := map[[2]int]string{}, map[[2]int]string{}
	for _, e := range events {
		switch at := [2]int{e.Turn, e.Step}; e.Type {
		case stretto.EventText:
			read[at] += e.Text
		case stretto.EventTextDiscarded:
			delete(read, at)
		}
	}
	for _, m := range messages {
		if m.Role == stretto.RoleAssistant && m.Text() != "" {
			kept[[2]int{m.Turn, m.Step}] = m.Text()
		}
	}
	require.Equal(w, kept, read)
}

// checkReports: a background call's result, and each continuation's that no call waited for, is delivered once or still waits.
func checkReports(w *world, c *Conversation, messages []*stretto.Message) {
	reports := map[string]int{}
	for _, m := range messages {
		if m.Role == stretto.RoleTask {
			reports[m.Parts[0].Task]++
		}
	}
	for _, e := range c.Undelivered {
		reports[protocol.TaskID(e.Task)]++
	}
	for _, tk := range numbers[task](w.memory, c, KindTask, c.Tasks) {
		due := 1
		if tk.Agent != "" {
			child := stored[Conversation](w.memory, Key{Kind: KindConversation, Name: protocol.Child(c.ID, tk.N)})
			due = len(slices.DeleteFunc(numbers[turn](w.memory, child, KindTurn, child.Turns), func(tn *turn) bool {
				return tn.Continuation == nil || tn.Continuation.Caller != 0
			}))
		}
		require.Equal(w, due, reports[protocol.TaskID(tk.N)], "task %d", tk.N)
	}
}
