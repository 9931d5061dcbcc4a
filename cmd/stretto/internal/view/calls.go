package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

// A call's line has this many columns of its arguments and its progress, and of the reason for its failure.
const (
	preview        = 72
	failurePreview = 200
)

type call struct {
	id, tool, arguments, state string
	started                    time.Time
}

func (c *call) String() string { return strings.TrimSpace(c.id + " " + c.tool + " " + c.arguments) }

// took is how long the call has run, from its first attempt, if it was seen to start.
func (c *call) took(until time.Time) string {
	if c == nil || c.started.IsZero() {
		return ""
	}
	return "  " + Duration(until.Sub(c.started))
}

// Approvals returns the requests that have no decision yet, the oldest first.
// One that has been amended has Original.
func (p *Progress) Approvals() []stretto.Event { return p.approvals }

// Amend shows a request again, with the arguments that its approver wants.
func (p *Progress) Amend(call string, arguments json.RawMessage) {
	for i := range p.approvals {
		if ask := &p.approvals[i]; ask.Call == call {
			if ask.Original == nil {
				ask.Original = ask.Arguments
			}
			ask.Arguments = arguments
			p.ask(*ask, "needs approval, as edited")
		}
	}
	p.flush()
}

// Decided closes a request ahead of its event, so that the next line is not taken for another answer to it.
func (p *Progress) Decided(call string) {
	p.approvals = slices.DeleteFunc(p.approvals, func(ask stretto.Event) bool { return ask.Call == call })
}

// ask shows the arguments whole, for nobody can approve what they have not seen.
func (p *Progress) ask(e stretto.Event, what string) {
	p.say(screen.Yellow, "? %s %s %s", e.Call, screen.OneLine(e.Tool), what)
	p.stay = append(p.stay, Readable(e.Arguments)...)
}

func (p *Progress) updateCall(e stretto.Event) {
	i := slices.IndexFunc(p.calls, func(c *call) bool { return c.id == e.Call })
	c := cmp.Or(p.offloaded[e.Call], &call{id: e.Call, tool: screen.OneLine(e.Tool)})
	if i >= 0 {
		c = p.calls[i]
	}
	switch e.Type {
	case stretto.EventToolSealed:
		c.arguments, c.state = screen.Clip(Arguments(e.Arguments), preview), "waiting"
		p.calls, p.stepCalls = append(p.calls, c), true
		p.printText() // what led to the call comes before it
	case stretto.EventToolStarted:
		p.start(c, e.Time)
	case stretto.EventToolProgress:
		lines := strings.Split(strings.TrimSpace(e.Text), "\n")
		c.state = screen.Clip(screen.OneLine(lines[len(lines)-1]), preview)
		if j := slices.IndexFunc(p.tasks, func(t stretto.Event) bool { return t.Task == e.Task }); j >= 0 {
			p.tasks[j].Text = c.state
		}
		if !p.screen.Interactive() {
			p.say(screen.Normal, "  %s %s: %s", c.id, c.tool, c.state)
		}
	case stretto.EventApprovalRequested:
		if !slices.ContainsFunc(p.approvals, func(ask stretto.Event) bool { return ask.Call == e.Call }) {
			c.state, p.approvals = "needs approval", append(p.approvals, e)
			p.ask(e, c.state)
		}
	case stretto.EventApprovalDecided:
		if c.state = "waiting"; e.Original != nil {
			c.arguments = screen.Clip(Arguments(e.Arguments), preview)
		}
		p.Decided(e.Call)
		p.say(screen.Dim, "· %s %s %s", c.id, c.tool, decision(e))
	case stretto.EventResultRequested:
		c.state = "needs a result"
		p.ask(e, c.state)
	case stretto.EventToolFinished:
		if i >= 0 {
			p.calls = slices.Delete(p.calls, i, i+1)
		}
		p.finish(c, e)
	}
}

func (p *Progress) start(c *call, at time.Time) {
	if c.state = "running"; !c.started.IsZero() {
		p.say(screen.Yellow, "! %s  lost its worker, and runs again", c)
		return
	}
	if c.started = at; !p.screen.Interactive() {
		p.say(screen.Normal, "→ %s", c)
	}
}

func (p *Progress) finish(c *call, e stretto.Event) {
	if e.Outcome == stretto.OutcomeRunning { // its approval may still be open
		p.offloaded[c.id] = c
		p.say(screen.Cyan, "↷ %s  continues as task %s", c, e.Task)
		return
	}
	if p.Decided(e.Call); e.Outcome.Failed() {
		p.fail(fmt.Sprintf("%s  %s", c, e.Outcome), e)
	} else {
		p.say(screen.Green, "✓ %s%s", c, c.took(e.Time))
	}
}

// fail gives the start of the reason, and the way to the rest.
func (p *Progress) fail(what string, e stretto.Event) {
	reason := screen.OneLine(e.Text)
	shown := screen.Clip(reason, failurePreview)
	p.say(screen.Red, "✗ %s", strings.TrimSuffix(what+": "+shown, ": "))
	if shown != reason && p.Whole != nil {
		p.say(screen.Dim, "  Read it all with: %s", p.Whole(e))
	}
}

// updateTask takes a task_updated, whose Text is the task's error if it has one.
func (p *Progress) updateTask(e stretto.Event) {
	if e.Task == "" { // a subagent's log, about itself
		return
	}
	p.tasks = slices.DeleteFunc(p.tasks, func(t stretto.Event) bool { return t.Task == e.Task })
	if e.State.Live() {
		if p.tasks = append(p.tasks, e); !p.screen.Interactive() {
			p.say(screen.Dim, "· %s", taskLine(e))
		}
		return
	}
	var took string
	if e.Agent == "" { // a subagent's call is not all its work
		took = p.offloaded[e.Call].took(e.Time)
		p.Decided(e.Call)
	}
	if delete(p.offloaded, e.Call); e.State == stretto.TaskCompleted {
		p.say(screen.Green, "✓ %s%s", taskLine(e), took)
	} else {
		p.fail(taskLine(e), e)
	}
}

func taskLine(e stretto.Event) string {
	return fmt.Sprintf("task %s (%s) %s", e.Task, screen.OneLine(cmp.Or(e.Agent, e.Tool)), TaskState(e.State, e.Outcome))
}

// TaskState is a task's state, or its call's outcome where "failed" or "cancelled" would say something else.
func TaskState(state stretto.TaskState, outcome stretto.Outcome) string {
	if outcome == stretto.OutcomeUnknown || outcome == stretto.OutcomeDenied {
		return string(outcome)
	}
	return string(state)
}

func decision(e stretto.Event) string {
	s := "denied"
	if e.Approved != nil && *e.Approved {
		s = "approved"
	}
	if e.Original != nil {
		s += " with edits"
	}
	if e.Remember {
		s += " from now on"
	}
	return s + byWhom(e)
}

// byWhom is who decided an approval or ended a turn, and why.
func byWhom(e stretto.Event) (s string) {
	if e.By != "" {
		s = " by " + screen.OneLine(e.By)
	}
	if e.Reason != "" {
		s += ": " + screen.OneLine(e.Reason)
	}
	return s
}
