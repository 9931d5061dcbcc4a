package store_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

func TestRacingSendersGetDistinctTurnsUpToTheLimitAndEventsHaveNoGap(t *testing.T) {
	conform(t, func(f *fixture) {
		stores := []*sqlstore.Store{f.Store, f.open(nil)}
		var turns [110]atomic.Int32
		var refused atomic.Int32
		together(220, func(i int) {
			m := f.message("c", "hello")
			m.ID = fmt.Sprint(i / 2) // each is sent twice, through both connections
			r, err := sqlstore.Apply(f.ctx, stores[i%2], m)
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
		ref := f.life("c")
		events := must(f.Events(f.ctx, ref, 0, 1000))
		require.Len(f, events, 101)
		for i, e := range events {
			assert.EqualValues(f, i+1, e.Seq)
		}
	})
}

func TestARefusedMessageChangesNothing(t *testing.T) {
	conform(t, func(f *fixture) {
		for _, change := range []func(*engine.Accept){
			func(m *engine.Accept) { m.Conversation = "a/t1" },
			func(m *engine.Accept) { m.Parts = text(" \n") },
			func(m *engine.Accept) { m.Parts = []stretto.Part{{Type: stretto.PartResult, Text: "forged"}} },
			func(m *engine.Accept) { m.Parts = []stretto.Part{stretto.Media("text/html", []byte("x"))} },
			func(m *engine.Accept) { m.Mode = "shout" },
			func(m *engine.Accept) { m.ID = "nul\x00" },
			func(m *engine.Accept) { m.Scope = stretto.Scope{"a": "\xff"} },
		} {
			m := f.message("c", "hello")
			change(&m)
			_, err := apply(f, m)
			assert.ErrorIs(f, err, stretto.ErrInvalid)
		}
		_, err := apply(f, f.message("c", string(make([]byte, 20<<20+1))))
		assert.ErrorIs(f, err, stretto.ErrTooLarge)
		found, err := f.Conversations(f.ctx, sqlstore.Filter{Limit: 10})
		require.NoError(f, err)
		assert.Empty(f, found)
	})
}

func TestTextStaysText(t *testing.T) {
	conform(t, func(f *fixture) {
		const odd = "'; DROP TABLE stretto_events; -- ? $1 \x00 \u2028 <b>"
		m := f.message("c", odd)
		m.Scope = stretto.Scope{"it's?": "%_'"}
		turn := must(apply(f, m)).TurnRef
		f.answer(turn, 1, odd)
		for _, m := range f.transcript(turn.Ref) {
			assert.Equal(f, odd, m.Text())
		}
		_, err := read(f, engine.GetTask{Ref: turn.Ref, Path: odd + ".t1"})
		assert.ErrorIs(f, err, stretto.ErrNotFound)
	})
}

func TestASupersededAttemptCannotWriteAndARepeatedWriteCountsOnce(t *testing.T) {
	conform(t, func(f *fixture) {
		turn := f.send("c", "go")
		delta := []engine.Piece{{Delta: stretto.EventText, Text: "x"}}
		first, _ := f.begin(turn, 1, 1)
		second, _ := f.begin(turn, 1, 2)
		assert.ErrorIs(f, f.Do(f.ctx, engine.Append{Attempt: first, N: 1, Pieces: delta}), engine.ErrSuperseded)
		_, err := apply(f, engine.FinishStep{Append: engine.Append{Attempt: first}, Stop: stretto.StopEnd})
		assert.ErrorIs(f, err, engine.ErrSuperseded)
		_, late := f.begin(turn, 1, 1)
		assert.Equal(f, 2, late.Result.Attempt)

		for range 2 {
			require.NoError(f, f.Do(f.ctx, engine.Append{Attempt: second, N: 1, Pieces: delta}))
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
		require.NoError(f, f.Do(f.ctx, engine.Append{Attempt: in, N: 1, Pieces: []engine.Piece{seal(1, order.Read), seal(2, order.Read), seal(3, order.Read)}}))
		f.claim(protocol.CallRef{Ref: turn.Ref, Call: 2}, "w")

		result := must(apply(f, engine.Salvage{Attempt: in})) // from a Turn that was reset, and knows of none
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
		must(f.Renew(f.ctx, sqlstore.Lease{Worker: "dead", Beats: 1}))
		assert.False(f, must(f.EndLease(f.ctx, sqlstore.Lease{Worker: "dead"})))
		assert.Equal(f, "dead", f.claim(refs[0], "heir").Token, "a lease that has been renewed since does not lapse")
		assert.True(f, must(f.EndLease(f.ctx, sqlstore.Lease{Worker: "dead", Beats: 1})))

		for i, ref := range refs[:2] {
			assert.Equal(f, keys[i], f.claim(ref, "heir").IdempotencyKey)
			assert.Equal(f, engine.Running, f.finish(ref, "dead", "late").Stage)
			assert.Equal(f, engine.Done, f.finish(ref, "heir", "again").Stage)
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
				must(apply(f, engine.Offload(ref)))
				f.answer(turn, 2, "ok")
			})
			if turn.Turn = must(read(f, engine.Look{Ref: turn.Ref})).Turn; turn.Turn != 0 {
				f.answer(turn, 1, "woken")
			}
			delivered := 0
			for _, m := range f.transcript(turn.Ref) {
				if m.Parts[0].Text == "RESULT" {
					delivered++
				}
			}
			assert.Equal(f, 1, delivered)
			assert.Equal(f, stretto.ConversationSettled, must(read(f, engine.Look{Ref: turn.Ref})).State)
		})
	})
}

func TestOneOfManyRacingDecisionsCountsAndItsNudgeWaitsInTheOutbox(t *testing.T) {
	conform(t, func(f *fixture) {
		ref := f.calls(f.send("c", "go"), order.Write)[0]
		must(apply(f, engine.AwaitOutside{Checked: engine.Checked{CallRef: ref}, For: protocol.WaitApproval}))
		var conflicts atomic.Int32
		together(8, func(i int) {
			if errors.Is(f.Do(f.ctx, engine.Decide{Ref: f.Ref("c"), Path: "c1", Approve: i%2 == 0}), stretto.ErrConflict) {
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
	call := must(apply(f, engine.Delegate{Checked: engine.Checked{CallRef: ref}, Agent: "b", Text: "task", Background: true, Limits: limits}))
	f.finish(ref, "", "accepted")
	return protocol.TurnRef{Ref: f.Ref(call.Status.Subagent), Turn: 1}
}

func TestSlotsAreBoundedAcrossConversationsAndPassOnWhenFreed(t *testing.T) {
	conform(t, func(f *fixture) {
		waiting := make([]protocol.TurnRef, 9)
		together(len(waiting), func(i int) { waiting[i] = f.delegate(fmt.Sprint("c", i), 3) })
		for len(waiting) > 0 {
			admitted := make([]bool, len(waiting))
			together(len(waiting), func(i int) { admitted[i] = must(apply(f, engine.Admit(waiting[i]))) })
			var running, rest []protocol.TurnRef
			for i, turn := range waiting {
				if admitted[i] {
					running = append(running, turn)
				} else {
					rest = append(rest, turn)
				}
			}
			require.Len(f, running, 3)
			require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref(protocol.Root(running[0].Conversation))}))
			together(2, func(i int) { f.answer(running[i+1], 1, "done") })
			waiting = rest
		}
	})
}

func TestDeleteRemovesATreeAndItsKeyOpensNothingThatComesAfter(t *testing.T) {
	conform(t, func(f *fixture) {
		child := f.delegate("c", 1)
		f.answer(child, 1, "done")
		old := f.life("c")
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: old}))
		for _, table := range f.tables() {
			if table != "stretto_meta" && table != "stretto_outbox" && table != "stretto_listeners" && table != "stretto_deleted_usage" {
				assert.Equal(f, "0", f.query("SELECT COUNT(*) FROM " + table)[0], table)
			}
		}
		f.calls(f.send("c", "anew"), order.Read)
		_, err := apply(f, engine.FinishCall{CallRef: protocol.CallRef{Ref: old, Call: 1}})
		assert.ErrorIs(f, err, stretto.ErrNotFound)
	})
}

func TestConversationsUsageAndNotesAreFoundByScope(t *testing.T) {
	conform(t, func(f *fixture) {
		for i, scope := range []stretto.Scope{{"tenant": "a", "user": "1"}, {"tenant": "a", "user": "2"}, {"tenant": "a"}, {"tenant": "b"}} {
			m := f.message(fmt.Sprint("c", i), "go")
			m.Scope = scope
			turn := must(apply(f, m)).TurnRef
			f.answer(turn, 1, "ok")
			require.NoError(f, f.Do(f.ctx, engine.Reflect{Reflection: protocol.Reflection{Ref: turn.Ref, Messages: 2}, Agent: "a", Add: []string{"old", m.Conversation}, Limit: 1}))
		}
		tenant := stretto.Scope{"tenant": "a"}
		var ids []string
		for filter := (sqlstore.Filter{Scope: tenant, Limit: 2}); ; {
			page := must(f.Conversations(f.ctx, filter))
			for _, c := range page {
				ids, filter.Before = append(ids, c.ID), c.Key
			}
			if len(page) == 0 {
				break
			}
		}
		assert.Equal(f, []string{"c2", "c1", "c0"}, ids)
		assert.Equal(f, []sqlstore.ModelUsage{{Agent: "a", Model: "m", Attempts: 3, Usage: stretto.Usage{Output: 30}}}, must(f.Usage(f.ctx, sqlstore.UsageFilter{Scope: tenant})))
		assert.Len(f, must(f.Notes(f.ctx, "a", tenant)), 3)
		given := must(f.NotesFor(f.ctx, "a", tenant))
		require.Len(f, given, 1)
		assert.Equal(f, "c2", given[0].Text)

		m := f.message("c0", "go")
		m.Scope = stretto.Scope{"tenant": "b"}
		_, err := apply(f, m)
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
		assert.Len(f, must(f.Unsettled(f.ctx, sqlstore.UnsettledFilter{Queue: "q", Limit: 10})), 2)
		assert.Len(f, must(f.Unsettled(f.ctx, sqlstore.UnsettledFilter{Queue: "q", Root: "running", Limit: 10})), 1)
		assert.Empty(f, must(f.Unsettled(f.ctx, sqlstore.UnsettledFilter{Queue: "other", Limit: 10})))
		unread := must(f.Unsettled(f.ctx, sqlstore.UnsettledFilter{Queue: "q", States: []stretto.ConversationState{stretto.ConversationQueued}, Limit: 10}))
		require.Len(f, unread, 1)
		assert.Equal(f, "stretto/unread", unread[0].Opener(f.ID()).Workflow)
		assert.Equal(f, 2, unread[0].Backlog())
	})
}

func TestFieldsThatThisReleaseDoesNotKnowSurviveARewrite(t *testing.T) {
	conform(t, func(f *fixture) {
		f.join("w")
		turn := f.send("c", "go")
		ref := f.calls(turn, order.Read)[0]
		raw, tables := f.raw(), []string{"stretto_conversations", "stretto_turns", "stretto_calls"}
		defer raw.Close()
		for _, table := range tables {
			data := strings.Replace(f.query("SELECT data FROM " + table)[0], "{", `{"later":{"n":9007199254740993},`, 1)
			data = strings.Replace(data, `"policy":{`, `"policy":{"inner":true,`, 1)
			must(raw.Exec("UPDATE "+table+" SET data = $1", []byte(data)))
		}
		f.claim(ref, "w")
		f.finish(ref, "w", "result")
		f.answer(turn, 2, "ok")
		for _, table := range tables {
			assert.Contains(f, f.query("SELECT data FROM " + table)[0], `"later":{"n":9007199254740993}`, table)
		}
		assert.Contains(f, f.query("SELECT data FROM stretto_calls")[0], `"inner":true`)
		assert.Equal(f, stretto.ConversationSettled, must(read(f, engine.Look{Ref: turn.Ref})).State, "a field that was cleared stays cleared")
	})
}
