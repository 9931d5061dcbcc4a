package chat

import (
	"context"
	"errors"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// An event's text that is shorter than this is a whole result. The log cuts at 1 KiB, between characters.
const surelyWhole = 1000

// reader gets from the store what events leave out: attachments and whole
// results. It keeps its first error, and then does nothing.
type reader struct {
	ctx    context.Context
	agents *client.Client
	id     string
	sees   func(stretto.Event) stretto.Event
	err    error

	// whole is whether the client is shown every reply, and not only one.
	whole bool
	// The transcript's user messages by turn, and the media of its results by call.
	said  map[int][]stretto.Message
	media map[string][]stretto.Part
	// sent is the request's own message, which the transcript may not have yet.
	sent stretto.Message
}

// found is false for what a fork has left behind with its source, of which the events tell enough.
func (r *reader) found(err error) bool {
	if r.err == nil && !errors.Is(err, stretto.ErrNotFound) {
		r.err = err
	}
	return err == nil
}

// transcript reads the transcript, unless it has already.
func (r *reader) transcript() {
	if r.said != nil {
		return
	}
	r.said, r.media = map[int][]stretto.Message{}, map[string][]stretto.Part{}
	for page := (client.Page{}); r.err == nil; {
		t, err := r.agents.Transcript(r.ctx, r.id, page)
		r.found(err)
		for _, m := range t.Messages {
			if m.Role == stretto.RoleUser {
				m.ID = messageID(m.ID, m.Turn, len(r.said[m.Turn]))
				r.said[m.Turn] = append(r.said[m.Turn], m)
			}
			for _, p := range m.Parts {
				if p.Type == stretto.PartResult {
					r.media[p.Call] = nil
				} else if p.Type == stretto.PartMedia && p.Call != "" {
					r.media[p.Call] = append(r.media[p.Call], p)
				}
			}
		}
		if page.Cursor = t.Next; t.Next == "" {
			return
		}
	}
}

// message gives a turn's nth user message its attachments. One that is fresh has only just reached the transcript.
func (r *reader) message(m *stretto.Message, nth int, fresh bool) {
	if m.Turn == r.sent.Turn && m.ID == r.sent.ID {
		m.Parts = r.sent.Parts
		return
	}
	if fresh {
		r.said = nil
	}
	if r.transcript(); nth < len(r.said[m.Turn]) {
		stored := r.said[m.Turn][nth]
		m.ID, m.Parts = stored.ID, stored.Parts
	}
}

func (r *reader) result(c *Call) {
	media, recorded := r.media[c.ID]
	complete := len(c.Result) < surelyWhole && c.Task == "" && c.Outcome != stretto.OutcomeRunning
	if c.Media = media; r.err != nil || !c.Done() || complete && recorded {
		return
	}
	stored, err := r.agents.Call(r.ctx, r.id, c.ID)
	if !r.found(err) {
		return
	}
	if len(stored.Media) > 0 {
		c.Media = stored.Media
	}
	switch {
	case !slices.Contains(waitsForTasks, c.Tool) || stored.Task == "":
		c.Outcome, c.Result = stored.Outcome, stored.Result
	case !complete && stored.Outcome == stretto.OutcomeOK: // the store gives a subagent's bare answer, and a short result is a report
		c.Result = string(Encode(Task{ID: stored.Task, State: stretto.TaskCompleted, Result: stored.Result}))
	}
}

// task reads a task's label. The store has only a subagent's latest answer, so an earlier one is not filled in.
func (r *reader) task(t *Task, latest bool) {
	if r.err != nil {
		return
	}
	if stored, err := r.agents.Task(r.ctx, r.id, t.ID); r.found(err) {
		if t.Label = stored.Label; latest && !t.State.Live() {
			t.Result, t.Error = stored.Result, stored.Error
		}
		if t.Agent != "" && t.State == stretto.TaskFailed { // that is a turn's error, which may be for operators
			t.Error = r.sees(stretto.Event{Error: t.Error}).Error
		}
	}
}

// complete fills in all that the client is about to be shown.
func (r *reader) complete(v *View, shown *Reply) {
	later := map[string]bool{}
	for _, reply := range slices.Backward(v.Replies) {
		if r.whole {
			r.message(&reply.Message, 0, false)
		}
		if r.whole || reply == shown {
			r.steps(reply, later)
		}
		for id := range reply.tasks {
			later[id] = true
		}
	}
}

func (r *reader) steps(reply *Reply, later map[string]bool) {
	for _, step := range reply.Steps {
		for _, item := range step.Items {
			switch {
			case item.Call != nil:
				r.result(item.Call)
			case item.Task != nil:
				r.task(item.Task, !later[item.Task.ID])
			case item.Steer != nil:
				r.message(item.Steer, item.nth, false)
			}
		}
	}
}
