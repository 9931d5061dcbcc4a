package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Turn is a handle on one turn.
type Turn struct {
	Conversation string
	// Task is set if the message went to a subagent. Number then counts that subagent's turns.
	Task   string
	Number int

	client *Client
	ref    protocol.TurnRef
}

// Turn returns a handle on an earlier turn, such as one that another process started.
func (c *Client) Turn(ctx context.Context, conversation string, number int) (*Turn, error) {
	state, err := read(ctx, c, engine.GetTurn{Ref: c.db.Ref(conversation), Turn: number})
	if err != nil {
		return nil, err
	}
	return &Turn{Conversation: conversation, Number: number, client: c, ref: protocol.TurnRef{Ref: state.Ref, Turn: number}}, nil
}

// TurnState is a turn at one moment. Its status is empty until it has finished.
type TurnState struct {
	stretto.Answer
	// Seq is where to begin [Client.Events] to get all of the turn's.
	Seq     int64 `json:"seq"`
	Rewound bool  `json:"rewound,omitempty"`
}

// State reads the turn without waiting for it.
func (t *Turn) State(ctx context.Context) (TurnState, error) {
	state, err := sqlstore.Read(ctx, t.client.db, engine.GetTurn(t.ref))
	state.Answer.Conversation, state.Answer.Turn = t.Conversation, t.Number
	return TurnState{state.Answer, state.Seq, state.Rewound}, err
}

// Events yields the turn's events from its start, and ends after turn_finished.
func (t *Turn) Events(ctx context.Context) iter.Seq2[stretto.Event, error] {
	return func(yield func(stretto.Event, error) bool) {
		for e, err := range t.follow(ctx) {
			if (err != nil || e.Turn == t.Number) && (!yield(e, err) || t.endsWith(e)) {
				return
			}
		}
	}
}

// EventsUntilSettled yields all the conversation's events from the turn's
// message on, until it has settled: the turn, its tasks and their wake-ups
// are over. For a subagent, it ends with this continuation.
func (t *Turn) EventsUntilSettled(ctx context.Context) iter.Seq2[stretto.Event, error] {
	return func(yield func(stretto.Event, error) bool) {
		ended := false
		for e, err := range t.follow(ctx) {
			ended = ended || t.endsWith(e)
			runOver := t.Task != "" && (e.Type == stretto.EventTaskUpdated && e.Task == "" && !e.State.Live() ||
				t.endsWith(e) && e.Status == stretto.StatusCancelled)
			if !yield(e, err) || ended && (runOver || e.Type == stretto.EventSettled) {
				return
			}
		}
	}
}

// Wait returns the turn's answer. If the turn did not complete, the error is a
// [*stretto.TurnError] and the answer holds what there is. Background work may go on;
// see [Turn.WaitSettled].
func (t *Turn) Wait(ctx context.Context) (stretto.Answer, error) {
	sub := t.client.db.WatchTurn(t.ref.Key) // not the events, which would be read for nothing
	defer sub.Close()
	var down outage
	for refusal := t.refusals(ctx); ; {
		state, err := sqlstore.Read(ctx, t.client.db, engine.GetTurn(t.ref))
		if state.Answer.Status != "" {
			state.Answer.Conversation = t.Conversation
			return completed(state.Answer)
		}
		if err = down.ride(err); err == nil {
			err = refusal()
		}
		if err == nil {
			err = sub.Wait(ctx)
		}
		if err != nil {
			return stretto.Answer{}, t.explain(ctx, err)
		}
	}
}

// explain says so if a deadline has passed with no worker taking the turn, as when a task queue is misspelt.
func (t *Turn) explain(ctx context.Context, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	if state, _ := sqlstore.Read(ctx, t.client.db, engine.GetTurn(t.ref)); state.Unserved {
		return fmt.Errorf("no worker of task queue %q has begun the turn: %w", state.Queue, err)
	}
	return err
}

// WaitSettled is [Turn.Wait] for the answer after any background work: that of
// the last wake-up turn before the conversation settles, if there was one.
func (t *Turn) WaitSettled(ctx context.Context) (a stretto.Answer, _ error) {
	wakeUp := 0
	for e, err := range t.EventsUntilSettled(ctx) {
		switch {
		case err != nil:
			return stretto.Answer{}, err
		case e.Type == stretto.EventSettled && e.Status != "" && a.Status == stretto.StatusCompleted:
			a.Status, a.Code = e.Status, stretto.CodeCancelled // cancelled between turns: the answer was not the last word
		case e.Type == stretto.EventTurnStarted && e.Cause == stretto.CauseTask && a.Status != "":
			wakeUp = e.Turn
		case t.endsWith(e), e.Type == stretto.EventTurnFinished && e.Turn == wakeUp:
			a = stretto.Answer{Conversation: t.Conversation, Turn: e.Turn, Status: e.Status, Code: e.Code, Text: e.Text, Error: e.Error, Usage: *e.Usage}
		}
	}
	return completed(a)
}

// Cancel cancels the turn with its foreground calls and subagents. Background tasks go on.
func (t *Turn) Cancel(ctx context.Context) error {
	return t.client.db.Do(ctx, engine.CancelTurn(t.ref))
}

func (t *Turn) endsWith(e stretto.Event) bool {
	return e.Type == stretto.EventTurnFinished && e.Turn == t.Number
}

func completed(a stretto.Answer) (stretto.Answer, error) {
	if a.Status != stretto.StatusCompleted {
		return a, &stretto.TurnError{Answer: a}
	}
	return a, nil
}

func (t *Turn) follow(ctx context.Context) iter.Seq2[stretto.Event, error] {
	return func(yield func(stretto.Event, error) bool) {
		state, err := sqlstore.Read(ctx, t.client.db, engine.GetTurn(t.ref))
		if err != nil {
			yield(stretto.Event{}, err)
			return
		}
		t.client.follow(ctx, state.Ref, state.Seq, func(e stretto.Event, err error) bool { return yield(e, t.explain(ctx, err)) }, t.refusals(ctx))
	}
}

// refusals returns a check that asks refusal only now and then.
func (t *Turn) refusals(ctx context.Context) func() error {
	checked := time.Now()
	return func() error {
		if time.Since(checked) < 2*time.Second {
			return nil
		}
		checked = time.Now()
		return t.refusal(ctx)
	}
}

// refusal finds out whether the turn has not begun because the workers have
// another store. They cannot say so in this one.
func (t *Turn) refusal(ctx context.Context) error {
	state, err := sqlstore.Read(ctx, t.client.db, engine.GetTurn(t.ref))
	if err != nil || !state.Unserved {
		return nil // reading the events reports a lasting error
	}
	ctx, cancel := context.WithTimeout(ctx, outbox.Timeout)
	defer cancel()
	id := protocol.ConversationWorkflow(t.ref.Conversation)
	described, _ := t.client.temporal.DescribeWorkflowExecution(ctx, id, "")
	info := described.GetWorkflowExecutionInfo()
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_FAILED {
		return nil
	}
	failure, ok := errors.AsType[*temporal.ApplicationError](t.client.temporal.GetWorkflow(ctx, id, info.GetExecution().GetRunId()).Get(ctx, nil))
	if ok && failure.Type() == protocol.ErrorWrongStore && strings.Contains(failure.Message(), "belongs to store "+t.ref.Store) {
		return fmt.Errorf("task queue %q: %s", state.Queue, failure.Message())
	}
	return nil
}
