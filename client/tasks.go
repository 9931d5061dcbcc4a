package client

import (
	"context"
	"math"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// TaskList is a page of tasks, the oldest first. Each subagent is followed by its own.
type TaskList struct {
	Tasks []stretto.Task `json:"tasks"`
	Next  string         `json:"next,omitempty"`
}

// Tasks lists a conversation's background tools and subagents, without their results.
func (c *Client) Tasks(ctx context.Context, conversation string, p Page) (TaskList, error) {
	cursor, limit, err := p.parse()
	if err != nil {
		return TaskList{}, err
	}
	page, err := read(ctx, c, engine.ListTasks{Ref: c.db.Ref(conversation), After: int(min(cursor, math.MaxInt32)), Limit: limit, Deep: true, Backward: p.Backward})
	return TaskList{page.Tasks, cursorOf(int64(page.Next))}, err
}

// Task returns one task, with its whole result.
func (c *Client) Task(ctx context.Context, conversation, task string) (stretto.Task, error) {
	return read(ctx, c, engine.GetTask{Ref: c.db.Ref(conversation), Path: task})
}

// TaskTranscript is [Client.Transcript] for a subagent.
func (c *Client) TaskTranscript(ctx context.Context, conversation, task string, p Page) (Transcript, error) {
	ref, err := c.subagent(ctx, conversation, task, "transcript")
	if err != nil {
		return Transcript{}, err
	}
	record, err := c.db.Record(ctx, ref)
	if err != nil {
		return Transcript{}, err
	}
	return c.transcript(ctx, record, p)
}

// subagent finds a task's own conversation, from which the caller wants something.
func (c *Client) subagent(ctx context.Context, conversation, task, wanted string) (protocol.Ref, error) {
	log, err := read(ctx, c, engine.LocateLog{Ref: c.db.Ref(conversation), Path: task})
	if log.Call != "" {
		err = engine.Errorf(stretto.ErrInvalid, "task %s is a tool call, and has no %s", task, wanted)
	}
	return log.Ref, err
}

// WaitTasks returns the tasks once all have finished.
func (c *Client) WaitTasks(ctx context.Context, conversation string, tasks ...string) ([]stretto.Task, error) {
	done := make([]stretto.Task, len(tasks))
	for i, task := range tasks { // an unknown one must not wait behind a slow one
		var err error
		if done[i], err = c.Task(ctx, conversation, task); err != nil {
			return nil, err
		}
	}
	for i := range done {
		if err := c.waitTask(ctx, conversation, &done[i]); err != nil {
			return nil, err
		}
	}
	return done, nil
}

func (c *Client) waitTask(ctx context.Context, conversation string, task *stretto.Task) error {
	if !task.State.Live() {
		return nil
	}
	owner, _ := protocol.Resolve(conversation, task.ID)
	record, err := c.db.Record(ctx, c.db.Ref(owner))
	if err != nil {
		return err
	}
	sub := c.db.WatchEvents(record.Key)
	defer sub.Close()
	for {
		if *task, err = c.Task(ctx, conversation, task.ID); err != nil || !task.State.Live() {
			return err
		}
		if err := sub.Wait(ctx); err != nil {
			return err
		}
	}
}

// CancelTask cancels a task with its descendants, and returns once the request
// is recorded. For a finished task it does nothing.
func (c *Client) CancelTask(ctx context.Context, conversation, task string) error {
	return do(ctx, c, engine.CancelTask{Ref: c.db.Ref(conversation), Path: task})
}

// Focus routes the conversation's messages to one subagent, until it is called
// with an empty task. The parent hears of those exchanges at its next turn.
func (c *Client) Focus(ctx context.Context, conversation, task string) error {
	return do(ctx, c, engine.Focus{Ref: c.db.Ref(conversation), Path: task})
}
