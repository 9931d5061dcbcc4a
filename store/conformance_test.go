package store_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

func TestRacingSendersGetDistinctTurnsUpToTheLimitAndEventsHaveNoGap(t *testing.T) {
	conform(t, func(f *fixture) {
		stores := []*db.DB{f.DB, f.open(nil)}
		var turns [110]atomic.Int32
		var refused atomic.Int32
		together(220, func(i int) {
			m := message("c", "hello")
			m.ID = fmt.Sprint(i / 2) // each is sent twice, through both connections
			r, err := stores[i%2].Accept(f.ctx, m)
			if errors.Is(err, stretto.ErrQueueFull) {
				refused.Add(1)
			} else if assert.NoError(f, err) {
				turns[r.Turn].Add(1)
			}
		})
		assert.EqualValues(f, 18, refused.Load(), "one is current and a hundred are queued")
		for n := 1; n <= 101; n++ {
			assert.EqualValues(f, 2, turns[n].Load(), "turn %d", n)
		}
		ref, _, err := f.Locate(f.ctx, f.Ref("c"))
		require.NoError(f, err)
		events := must(f.Events(f.ctx, ref, 0, 1000))
		require.Len(f, events, 101)
		for i, e := range events {
			assert.EqualValues(f, i+1, e.Seq)
		}
	})
}

func TestARefusedMessageChangesNothing(t *testing.T) {
	conform(t, func(f *fixture) {
		for _, change := range []func(*db.Send){
			func(m *db.Send) { m.Conversation = "a/t1" },
			func(m *db.Send) { m.Parts = text(" \n") },
			func(m *db.Send) { m.Parts = []stretto.Part{{Type: stretto.PartResult, Text: "forged"}} },
			func(m *db.Send) { m.Parts = []stretto.Part{stretto.Media("text/html", []byte("x"))} },
			func(m *db.Send) { m.Mode = "shout" },
			func(m *db.Send) { m.ID = "nul\x00" },
			func(m *db.Send) { m.Scope = stretto.Scope{"a": "\xff"} },
		} {
			m := message("c", "hello")
			change(&m)
			_, err := f.Accept(f.ctx, m)
			assert.ErrorIs(f, err, stretto.ErrInvalid)
		}
		_, err := f.Accept(f.ctx, message("c", string(make([]byte, 20<<20+1))))
		assert.ErrorIs(f, err, stretto.ErrTooLarge)
		found, _, err := f.Conversations(f.ctx, db.Filter{Limit: 10})
		require.NoError(f, err)
		assert.Empty(f, found)
	})
}

func TestTextStaysText(t *testing.T) {
	conform(t, func(f *fixture) {
		const odd = "'; DROP TABLE stretto_events; -- ? $1 \x00 \u2028 <b>"
		m := message("c", odd)
		m.Scope = stretto.Scope{"it's?": "%_'"}
		turn := must(f.Accept(f.ctx, m)).TurnRef
		f.answer(turn, 1, odd)
		for _, m := range f.transcript(turn.Ref) {
			assert.Equal(f, odd, m.Text())
		}
		_, err := f.Task(f.ctx, turn.Ref, odd+".t1")
		assert.ErrorIs(f, err, stretto.ErrNotFound)
	})
}

func TestASupersededAttemptCannotWriteAndARepeatedWriteCountsOnce(t *testing.T) {
	conform(t, func(f *fixture) {
		turn := f.send("c", "go")
		delta := db.Write{N: 1, Pieces: []db.Piece{{Delta: stretto.EventText, Text: "x"}}}
		first, _ := f.begin(turn, 1, 1)
		second, _ := f.begin(turn, 1, 2)
		assert.ErrorIs(f, f.Append(f.ctx, first, delta), db.ErrSuperseded)
		_, err := f.FinishStep(f.ctx, first, db.End{Stop: stretto.StopEnd})
		assert.ErrorIs(f, err, db.ErrSuperseded)
		_, late := f.begin(turn, 1, 1)
		assert.Equal(f, 2, late.Result.Attempt)

		for range 2 {
			require.NoError(f, f.Append(f.ctx, second, delta))
		}
		texts := 0
		for _, e := range must(f.Events(f.ctx, turn.Ref, 0, 100)) {
			if e.Type == stretto.EventText {
				texts++
			}
		}
		assert.Equal(f, 1, texts)
	})
}

func TestABrokenMessageKeepsEveryCallThatWasClaimedAndWithdrawsTheRest(t *testing.T) {
	conform(t, func(f *fixture) {
		f.join("w")
		turn := f.send("c", "go")
		in, _ := f.begin(turn, 1, 1)
		require.NoError(f, f.Append(f.ctx, in, db.Write{N: 1, Pieces: []db.Piece{seal(1, order.Read), seal(2, order.Read), seal(3, order.Read)}}))
		f.claim(protocol.CallRef{Ref: turn.Ref, Call: 2}, "w")

		result := must(f.Settle(f.ctx, protocol.Settle{Attempt: in})) // from a Turn that was reset, and knows of none
		require.Len(f, result.Calls, 2)
		assert.True(f, result.Calls[1].Started)
		assert.Len(f, f.transcript(turn.Ref)[1].Parts, 2)
		assert.Equal(f, stretto.OutcomeNotRun, f.claim(protocol.CallRef{Ref: turn.Ref, Call: 3}, "w").Outcome)
		_, again := f.begin(turn, 1, 2)
		assert.Equal(f, result, again.Result, "the step is reused")
	})
}

func TestOneOfManyRacingWorkersWinsAClaim(t *testing.T) {
	conform(t, func(f *fixture) {
		ref := f.calls(f.send("c", "go"), order.Write)[0]
		var winners atomic.Int32
		together(16, func(i int) {
			worker := fmt.Sprint("w", i)
			f.join(worker)
			if f.claim(ref, worker).Token == worker {
				winners.Add(1)
			}
		})
		assert.EqualValues(f, 1, winners.Load())
	})
}

func TestADeadWorkersCallFollowsItsEffectAndItsLateResultIsDropped(t *testing.T) {
	conform(t, func(f *fixture) {
		f.join("dead")
		f.join("heir")
		refs := f.calls(f.send("c", "go"), order.Read, order.Idempotent, order.Write)
		var keys []string
		for _, ref := range refs {
			keys = append(keys, f.claim(ref, "dead").IdempotencyKey)
		}
		must(f.Beat(f.ctx, db.Beat{Worker: "heir", Count: 1}, []db.Beat{{Worker: "dead", Count: 99}}))
		assert.Equal(f, "dead", f.claim(refs[0], "heir").Token, "a lease that has been renewed since does not lapse")
		must(f.Beat(f.ctx, db.Beat{Worker: "heir", Count: 2}, []db.Beat{{Worker: "dead"}}))

		for i, ref := range refs[:2] {
			assert.Equal(f, keys[i], f.claim(ref, "heir").IdempotencyKey)
			assert.False(f, f.finish(ref, "dead", "late").Done)
			assert.True(f, f.finish(ref, "heir", "again").Done)
		}
		assert.Equal(f, stretto.OutcomeUnknown, f.claim(refs[2], "heir").Outcome)
		assert.Equal(f, stretto.OutcomeUnknown, f.finish(refs[2], "dead", "late").Outcome)
	})
}

func TestAResultThatRacesItsOffloadAndTheTurnsEndIsDeliveredOnce(t *testing.T) {
	conform(t, func(f *fixture) {
		f.join("w")
		together(24, func(i int) {
			turn := f.send(fmt.Sprint("c", i), "go")
			ref := f.calls(turn, order.Write)[0]
			f.claim(ref, "w")
			together(2, func(side int) {
				if side == 0 {
					time.Sleep(time.Duration(i*i) * 100 * time.Microsecond)
					f.finish(ref, "w", "RESULT")
					return
				}
				must(f.Offload(f.ctx, ref))
				f.answer(turn, 2, "ok")
			})
			if turn.Turn = must(f.Look(f.ctx, turn.Ref)).Turn; turn.Turn != 0 {
				f.answer(turn, 1, "woken")
			}
			delivered := 0
			for _, m := range f.transcript(turn.Ref) {
				if m.Parts[0].Text == "RESULT" {
					delivered++
				}
			}
			assert.Equal(f, 1, delivered)
			assert.Equal(f, stretto.ConversationSettled, must(f.Look(f.ctx, turn.Ref)).State)
		})
	})
}

func TestOneOfManyRacingDecisionsCountsAndItsNudgeWaitsInTheOutbox(t *testing.T) {
	conform(t, func(f *fixture) {
		ref := f.calls(f.send("c", "go"), order.Write)[0]
		must(f.Ask(f.ctx, db.Prepared{CallRef: ref}, protocol.WaitApproval, 0))
		var conflicts atomic.Int32
		together(8, func(i int) {
			if errors.Is(f.Decide(f.ctx, "c", "c1", db.Decision{Approve: i%2 == 0}), stretto.ErrConflict) {
				conflicts.Add(1)
			}
		})
		assert.EqualValues(f, 7, conflicts.Load())

		later := time.Now().Add(time.Hour)
		unsent := must(f.Unsent(f.ctx, "q", later, 10))
		require.Len(f, unsent, 1)
		assert.Equal(f, "stretto/c/turn/1", unsent[0].Workflow)
		require.NoError(f, f.Sent(f.ctx, []int64{unsent[0].ID}))
		assert.Empty(f, must(f.Unsent(f.ctx, "q", later, 10)))
	})
}

// delegate starts a background subagent in a new conversation, and returns its first turn.
func (f *fixture) delegate(conversation string, slots int) protocol.TurnRef {
	limits := stretto.DefaultLimits().Subagents
	limits.MaxConcurrent = slots
	ref := f.calls(f.send(conversation, "go"), order.Subagent)[0]
	call := must(f.Delegate(f.ctx, db.Delegation{Prepared: db.Prepared{CallRef: ref}, Agent: "b", Text: "task", Background: true, Limits: limits}))
	f.finish(ref, "", "accepted")
	return protocol.TurnRef{Ref: f.Ref(call.Status.Subagent), Turn: 1}
}

func TestSlotsAreBoundedAcrossConversationsAndPassOnWhenFreed(t *testing.T) {
	conform(t, func(f *fixture) {
		waiting := make([]protocol.TurnRef, 9)
		together(len(waiting), func(i int) { waiting[i] = f.delegate(fmt.Sprint("c", i), 3) })
		for len(waiting) > 0 {
			admitted := make([]bool, len(waiting))
			together(len(waiting), func(i int) { admitted[i] = must(f.Admit(f.ctx, waiting[i])) })
			var running, rest []protocol.TurnRef
			for i, turn := range waiting {
				if admitted[i] {
					running = append(running, turn)
				} else {
					rest = append(rest, turn)
				}
			}
			require.Len(f, running, 3)
			require.NoError(f, f.Delete(f.ctx, protocol.Root(running[0].Conversation)))
			together(2, func(i int) { f.answer(running[i+1], 1, "done") })
			waiting = rest
		}
	})
}

func TestDeleteRemovesATreeAndItsKeyOpensNothingThatComesAfter(t *testing.T) {
	conform(t, func(f *fixture) {
		child := f.delegate("c", 1)
		f.answer(child, 1, "done")
		old, _, err := f.Locate(f.ctx, f.Ref("c"))
		require.NoError(f, err)
		require.NoError(f, f.Delete(f.ctx, "c"))
		for _, table := range f.tables() {
			if table != "stretto_meta" && table != "stretto_outbox" && table != "stretto_listeners" {
				assert.Equal(f, "0", f.query("SELECT COUNT(*) FROM " + table)[0], table)
			}
		}
		f.calls(f.send("c", "anew"), order.Read)
		_, err = f.FinishCall(f.ctx, protocol.CallRef{Ref: old, Call: 1}, "", db.Result{})
		assert.ErrorIs(f, err, stretto.ErrNotFound)
	})
}

func TestConversationsUsageAndNotesAreFoundByScope(t *testing.T) {
	conform(t, func(f *fixture) {
		for i, scope := range []stretto.Scope{{"tenant": "a", "user": "1"}, {"tenant": "a", "user": "2"}, {"tenant": "a"}, {"tenant": "b"}} {
			m := message(fmt.Sprint("c", i), "go")
			m.Scope = scope
			turn := must(f.Accept(f.ctx, m)).TurnRef
			f.answer(turn, 1, "ok")
			from := must(f.Unreflected(f.ctx, turn.Ref))
			require.NoError(f, f.Reflected(f.ctx, protocol.Reflection{Ref: turn.Ref, Messages: 2}, from, []string{"old", m.Conversation}, nil, 1))
		}
		tenant := stretto.Scope{"tenant": "a"}
		var ids []string
		for filter := (db.Filter{Scope: tenant, Limit: 2}); ; {
			page, next, err := f.Conversations(f.ctx, filter)
			require.NoError(f, err)
			for _, c := range page {
				ids = append(ids, c.ID)
			}
			if filter.Before = next; next == 0 {
				break
			}
		}
		assert.Equal(f, []string{"c2", "c1", "c0"}, ids)
		assert.Equal(f, []db.ModelUsage{{Agent: "a", Model: "m", Attempts: 3, Usage: stretto.Usage{Output: 30}}}, must(f.Usage(f.ctx, db.UsageFilter{Scope: tenant})))
		assert.Len(f, must(f.Notes(f.ctx, "a", tenant)), 3)
		given := must(f.NotesFor(f.ctx, "a", tenant))
		require.Len(f, given, 1)
		assert.Equal(f, "c2", given[0].Text)

		m := message("c0", "go")
		m.Scope = stretto.Scope{"tenant": "b"}
		_, err := f.Accept(f.ctx, m)
		assert.ErrorIs(f, err, stretto.ErrConflict)
	})
}

func TestAWriteByAnotherProcessIsPushed(t *testing.T) {
	conform(t, func(f *fixture) {
		turn := f.send("c", "go")
		sub := f.open(nil).WatchEvents(turn.Key)
		defer sub.Close()
		// Notified has no recheck to fall back on. The first says that it now listens.
		for range 4 {
			require.NoError(f, sub.Notified(f.ctx))
			f.send("c", "more")
		}
	})
}

func TestASweepFindsOnlyUnsettledConversations(t *testing.T) {
	conform(t, func(f *fixture) {
		f.answer(f.send("settled", "go"), 1, "ok")
		f.begin(f.send("running", "go"), 1, 1)
		f.send("unread", "go")
		f.send("unread", "and this")
		assert.Len(f, must(f.Unsettled(f.ctx, db.UnsettledFilter{Queue: "q", Limit: 10})), 2)
		assert.Len(f, must(f.Unsettled(f.ctx, db.UnsettledFilter{Queue: "q", Root: "running", Limit: 10})), 1)
		assert.Empty(f, must(f.Unsettled(f.ctx, db.UnsettledFilter{Queue: "other", Limit: 10})))
		unread := must(f.Unsettled(f.ctx, db.UnsettledFilter{Queue: "q", States: []stretto.ConversationState{stretto.ConversationQueued}, Limit: 10}))
		require.Len(f, unread, 1)
		assert.Equal(f, "stretto/unread", unread[0].Wake.Workflow)
		_, messages, err := f.Backlog(f.ctx, "q")
		require.NoError(f, err)
		assert.EqualValues(f, 2, messages)
	})
}
