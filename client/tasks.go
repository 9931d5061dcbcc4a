package client

import (
	"context"
	"math"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
)

// TaskList is a page of tasks, the oldest first. Each subagent is followed by its own.
type TaskList struct {
	Tasks []stretto.Task `json:"tasks"`
	Next  string         `json:"next,omitempty"`
}

// Tasks lists a conversation's background tools and subagents, without their results.
func (c *Client) Tasks(ctx context.Context, conversation string, p Page) (TaskList, error) {
	ref, err := c.ref(conversation)
	if err != nil {
		return TaskList{}, err
	}
	cursor, limit, err := p.parse()
	if err != nil {
		return TaskList{}, err
	}
	tasks, next, err := c.db.Tasks(ctx, ref, int(min(cursor, math.MaxInt32)), limit, true)
	return TaskList{append([]stretto.Task{}, tasks...), cursorOf(int64(next))}, err
}

// Task returns one task, with its whole result.
func (c *Client) Task(ctx context.Context, conversation, task string) (stretto.Task, error) {
	ref, err := c.ref(conversation)
	if err != nil {
		return stretto.Task{}, err
	}
	return c.db.Task(ctx, ref, task)
}

// TaskTranscript is [Client.Transcript] for a subagent.
func (c *Client) TaskTranscript(ctx context.Context, conversation, task string, p Page) (Transcript, error) {
	ref, err := c.ref(conversation)
	if err != nil {
		return Transcript{}, err
	}
	log, err := c.db.TaskLog(ctx, ref, task)
	if err != nil {
		return Transcript{}, err
	}
	if log.Call != "" {
		return Transcript{}, db.Errorf(stretto.ErrInvalid, "task %s is a tool call, and has no transcript", task)
	}
	return c.transcript(ctx, log.Ref, p)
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
	ref, _, err := c.db.Locate(ctx, c.db.Ref(owner))
	if err != nil {
		return err
	}
	sub := c.db.WatchEvents(ref.Key)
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
	ref, err := c.ref(conversation)
	if err == nil {
		_, err = c.db.CancelTask(ctx, ref, task, false)
	}
	return err
}

// Focus routes the conversation's messages to one subagent, until it is called
// with an empty task. The parent hears of those exchanges at its next turn.
func (c *Client) Focus(ctx context.Context, conversation, task string) error {
	if _, err := c.ref(conversation); err != nil {
		return err
	}
	return c.db.Focus(ctx, conversation, task)
}
