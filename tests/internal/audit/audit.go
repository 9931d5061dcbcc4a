// Package audit checks a settled conversation against Stretto's guarantees,
// using only what a client can read.
package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// Log is one conversation's or subagent's record.
type Log struct {
	Events   []stretto.Event
	Messages []stretto.Message
}

// Read returns what a conversation, or with a task one of its subagents, has so far.
func Read(ctx context.Context, c *client.Client, conversation, task string) (log Log, err error) {
	for page := (client.Page{Limit: 1000}); ; {
		var t client.Transcript
		if task == "" {
			t, err = c.Transcript(ctx, conversation, page)
		} else {
			t, err = c.TaskTranscript(ctx, conversation, task, page)
		}
		if err != nil {
			return log, err
		}
		if log.Messages, page.Cursor = append(log.Messages, t.Messages...), t.Next; t.Next == "" {
			break
		}
	}
	state, err := c.Conversation(ctx, conversation)
	if err != nil {
		return log, err
	}
	events := c.Events(ctx, conversation, 0)
	if task != "" {
		events = c.TaskLog(ctx, conversation, task)
	}
	for e, err := range events {
		if err != nil {
			return log, err
		}
		if log.Events = append(log.Events, e); task == "" && e.Seq >= state.Seq {
			break
		}
	}
	return log, nil
}

// Tree checks a settled conversation and all its subagents.
func Tree(ctx context.Context, c *client.Client, conversation string) error {
	tasks, err := c.Tasks(ctx, conversation, client.Page{Limit: 1000})
	if err != nil {
		return err
	}
	var faults []error
	for _, task := range append([]stretto.Task{{}}, tasks.Tasks...) {
		if task.State.Live() {
			faults = append(faults, fmt.Errorf("%s: task %s is still %s", conversation, task.ID, task.State))
		}
		if task.Tool != "" {
			continue
		}
		log, err := Read(ctx, c, conversation, task.ID)
		if err = errors.Join(err, log.Check()); err != nil {
			faults = append(faults, fmt.Errorf("%s %s: %w", conversation, task.ID, err))
		}
	}
	return errors.Join(faults...)
}

// Check reports every broken guarantee in a settled log.
func (l Log) Check() error { return errors.Join(l.turns(), l.calls(), l.text(), l.deliveries()) }

// turns: events have no gap, turns run one at a time, and each finishes once.
func (l Log) turns() error {
	finished, running := map[int]int{}, 0
	for i, e := range l.Events {
		if e.Seq != int64(i+1) {
			return fmt.Errorf("event %d has seq %d", i+1, e.Seq)
		}
		switch e.Type {
		case stretto.EventMessageAccepted:
			if e.Task == "" {
				finished[e.Turn] += 0
			}
		case stretto.EventTurnStarted:
			if running != 0 {
				return fmt.Errorf("turn %d started during turn %d", e.Turn, running)
			}
			running, finished[e.Turn] = e.Turn, finished[e.Turn]+0
		case stretto.EventTurnFinished:
			if finished[e.Turn]++; running == e.Turn {
				running = 0
			}
		}
	}
	for turn, n := range finished {
		if n != 1 {
			return fmt.Errorf("turn %d finished %d times", turn, n)
		}
	}
	return nil
}

// calls: each has one result, in the next message and in the order asked, and one tool_finished.
func (l Log) calls() error {
	sealed, ended := map[string]bool{}, map[string][]stretto.Outcome{}
	for _, e := range l.Events {
		switch e.Type {
		case stretto.EventToolSealed:
			sealed[e.Call] = true
		case stretto.EventToolFinished:
			ended[e.Call] = append(ended[e.Call], e.Outcome)
		}
	}
	var asked []string
	for i, m := range append(l.Messages[:len(l.Messages):len(l.Messages)], stretto.Message{}) {
		for _, p := range m.Parts {
			if m.Role != stretto.RoleTool || p.Type != stretto.PartResult {
				continue
			}
			if len(asked) == 0 || asked[0] != p.Call {
				return fmt.Errorf("message %d has a result for %s where %v are due", i, p.Call, asked)
			}
			if len(ended[p.Call]) != 1 || ended[p.Call][0] != p.Outcome {
				return fmt.Errorf("call %s is %s in the transcript and %v in the events", p.Call, p.Outcome, ended[p.Call])
			}
			asked = asked[1:]
			delete(sealed, p.Call)
		}
		if len(asked) > 0 {
			return fmt.Errorf("calls %v have no result", asked)
		}
		for _, p := range m.Parts {
			if p.Type == stretto.PartCall {
				asked = append(asked, p.Call)
			}
		}
	}
	for call := range sealed { // these were withdrawn with their attempt
		if len(ended[call]) != 1 || ended[call][0] != stretto.OutcomeNotRun {
			return fmt.Errorf("call %s is not in the transcript, yet ended as %v", call, ended[call])
		}
	}
	return nil
}

// text: what a reader assembles equals the transcript.
func (l Log) text() error {
	assembled := map[[2]int]string{}
	for _, e := range l.Events {
		switch at := [2]int{e.Turn, e.Step}; e.Type {
		case stretto.EventText:
			assembled[at] += e.Text
		case stretto.EventTextDiscarded:
			delete(assembled, at)
		}
	}
	for _, m := range l.Messages {
		if at := [2]int{m.Turn, m.Step}; m.Role == stretto.RoleAssistant {
			if assembled[at] != m.Text() {
				return fmt.Errorf("turn and step %v: a reader has %q, the transcript %q", at, assembled[at], m.Text())
			}
			delete(assembled, at)
		}
	}
	if len(assembled) > 0 {
		return fmt.Errorf("a reader has text that the transcript lacks: %v", assembled)
	}
	return nil
}

// deliveries: a background tool reports once at most, and a subagent once for each time that it finished.
func (l Log) deliveries() error {
	due := map[string]int{}
	for _, e := range l.Events {
		if e.Type == stretto.EventTaskUpdated && !e.State.Live() {
			due[e.Task]++
		}
	}
	for _, m := range l.Messages {
		if m.Role != stretto.RoleTask {
			continue
		}
		// A continuation that is cancelled while queued reports without changing its task's state.
		if p := m.Parts[0]; p.State != stretto.TaskCancelled || p.Tool != "run_agent" {
			if due[p.Task]--; due[p.Task] < 0 {
				return fmt.Errorf("task %s reported more often than it finished", p.Task)
			}
		}
	}
	return nil
}
