package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
)

func (r *rig) sendAs(m client.Message) *client.Turn {
	r.Helper()
	turn, err := r.client.Send(r.ctx, r.id, m)
	require.NoError(r, err)
	return turn
}

func TestFiftyMessagesAtOnceEachGetATurnOneAtATime(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	r.start(agent)
	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			turn, err := r.client.Send(r.ctx, r.id, client.Message{Text: fmt.Sprint(i)})
			if assert.NoError(t, err) {
				answer, err := turn.Wait(r.ctx)
				assert.NoError(t, err)
				assert.Equal(t, fmt.Sprint("re: ", i), answer.Text)
			}
		})
	}
	wg.Wait()
	r.awaitSettled() // the audit refuses overlapping turns
	assert.Len(t, r.events(stretto.EventTurnStarted), 50)
}

func TestAMessageIsKeptWithNoWorkerUpAndItsIDGivesTheSameTurn(t *testing.T) {
	r := newRig(t)
	first := r.sendAs(client.Message{Text: "hello", ID: "m1"})
	assert.Equal(t, first.Number, r.sendAs(client.Message{Text: "hello", ID: "m1"}).Number)
	brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	_, err := first.Wait(brief)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	agent, server := r.agent(echo)
	r.start(agent)
	assert.Equal(t, "re: hello", r.settle(first))
	assert.Equal(t, "re: hello", r.settle(r.sendAs(client.Message{Text: "hello", ID: "m1"})))
	assert.Len(t, server.Requests(), 1)
}

func TestTheSweepRunsAMessageWhoseSignalWasLost(t *testing.T) {
	r := newRig(t)
	change, _ := counter("change", write) // for which a worker that runs ahead needs the workflow too
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if q.Step() == 0 {
			return st.Reply{st.Call("change", args{})}
		}
		return echo(q)
	}, change)
	r.startLimited(stretto.Limits{SweepPeriod: 500 * time.Millisecond, IdleTimeout: time.Hour}, agent)
	for _, text := range []string{"closed", "open"} { // the Conversation, when the message is stored
		receipt, err := sqlstore.Apply(r.ctx, sqlstore.Of(r.store), engine.Accept{Ref: sqlstore.Of(r.store).Ref(r.id), Queue: r.id, Parts: []stretto.Part{{Type: stretto.PartText, Text: text}}})
		require.NoError(t, err)
		turn, err := r.client.Turn(r.ctx, r.id, receipt.Turn)
		require.NoError(t, err)
		assert.Equal(t, "re: "+text, r.settle(turn))
		r.eventually("it is idle", func() bool { return r.status("")["state"] == "settled" })
	}
}

func TestAMessageThatRacesTheConversationsClosingIsNotLost(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	// It closes as soon as it has settled, and no sweep comes to the rescue.
	r.startLimited(stretto.Limits{IdleTimeout: time.Nanosecond, SweepPeriod: time.Hour}, agent)
	for i := range 30 {
		answer, err := r.send(fmt.Sprint(i)).Wait(r.ctx)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("re: ", i), answer.Text)
		time.Sleep(time.Duration(i) * 3 * time.Millisecond) // to land at each point of the closing
	}
	r.awaitStatus("", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	assert.Equal(t, "re: later", r.ask("later"))
}

func TestASteerJoinsTheRunningTurn(t *testing.T) {
	r, streaming, end := newRig(t), newBarrier(), newBarrier()
	agent, _ := r.agent(firstThen(st.Reply{st.Text("first"), open(streaming), st.Wait(end.ch)}, echo))
	r.start(agent)
	turn := r.send("go")
	r.reach(streaming)
	assert.Equal(t, turn.Number, r.sendAs(client.Message{Text: "rather this", Mode: stretto.Steer}).Number)
	end.open()
	assert.Equal(t, "re: rather this", r.settle(turn))
}

func TestASteerThatRacesTheTurnsEndIsAnswered(t *testing.T) {
	r := newRig(t)
	ending := make(chan struct{}, 100)
	agent, _ := r.agent(func(q st.Request) st.Reply {
		return append(echo(q), st.Do(func(context.Context) {
			if q.LastUserText() == "go" {
				ending <- struct{}{}
			}
		}))
	})
	r.start(agent)
	for i := range 20 {
		r.send("go")
		<-ending
		time.Sleep(time.Duration(i) * 200 * time.Microsecond)
		answer, err := r.sendAs(client.Message{Text: fmt.Sprint(i), Mode: stretto.Steer}).Wait(r.ctx)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("re: ", i), answer.Text)
	}
	r.awaitSettled()
}

func TestAnInterruptCancelsTheTurnAndGoesAheadOfTheQueue(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(firstThen(st.Reply{st.Call("look", args{})}, echo), b.tool("look", read))
	r.start(agent)
	first := r.send("go")
	r.reach(b.started)
	queued := r.send("queued")
	r.sendAs(client.Message{Text: "now", Mode: stretto.Interrupt})
	r.ends(first, stretto.StatusCancelled)
	r.settle(queued)
	var order []int
	for _, e := range r.events(stretto.EventTurnFinished) {
		order = append(order, e.Turn)
	}
	assert.Equal(t, []int{1, 3, 2}, order)
}

func TestAFullQueueRefusesTheNewestAndALongTurnHoldsUpNoOtherConversation(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if q.LastUserText() == "long" && q.Step() == 0 {
			return st.Reply{st.Call("look", args{})}
		}
		return echo(q)
	}, b.tool("look", read))
	r.startLimited(stretto.Limits{MaxQueuedMessages: 2, OffloadAfter: stretto.Never}, agent)
	r.send("long")
	r.send("one")
	kept := r.send("two")
	_, err := r.client.Send(r.ctx, r.id, client.Message{Text: "three"})
	require.ErrorIs(t, err, stretto.ErrQueueFull)

	r.reach(b.started)
	other, err := r.client.Send(r.ctx, r.id+"-other", client.Message{Text: "hi"})
	require.NoError(t, err)
	_, err = other.Wait(r.ctx)
	require.NoError(t, err)
	b.release.open()
	assert.Equal(t, "re: two", r.settle(kept))
}

func TestAReaderResumesFromAnyEventOnAnotherConnectionAfterTheWorkflowHasClosed(t *testing.T) {
	r := newRig(t)
	look, _ := counter("look", read)
	agent, _ := r.agent(st.Sequence(st.Reply{st.Text("one"), st.Call("look", args{})}, say("two")), look)
	r.startLimited(stretto.Limits{IdleTimeout: time.Nanosecond}, agent)
	r.ask("go")
	r.awaitStatus("", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)

	other, err := sqlite.Open(r.ctx, r.path)
	require.NoError(t, err)
	defer other.Close()
	reader, err := client.New(client.Options{Temporal: r.temporal, Store: other})
	require.NoError(t, err)
	all := r.log().Events
	for after := range all {
		var got []stretto.Event
		for e, err := range reader.Events(r.ctx, r.id, int64(after)) {
			require.NoError(t, err)
			if got = append(got, e); e.Type == stretto.EventSettled {
				break
			}
		}
		require.Equal(t, all[after:], got)
	}
}

func TestDeltasAreBatchedButTheFirstIsNotHeldBack(t *testing.T) {
	r, seen := newRig(t), newBarrier()
	reply := st.Reply{st.Text("first"), st.Wait(seen.ch)}
	for range 2000 {
		reply = append(reply, st.Text("x"))
	}
	agent, _ := r.agent(st.Sequence(reply))
	r.start(agent)
	turn := r.send("go")
	assert.Equal(t, "first", r.await(stretto.EventText).Text)
	seen.open()
	assert.Len(t, r.settle(turn), 2005)
	assert.Less(t, len(r.events(stretto.EventText)), 1000)
}
