// Package view turns a conversation's events and records into text for people.
package view

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

const (
	// liveLines of a reply stay erasable, in case its attempt is withdrawn.
	liveLines = 12
	preview   = 72
)

// Progress shows a conversation as it goes. On a terminal, text streams and
// each call has a line that follows its state. Elsewhere it prints a line for
// each change, and leaves answers to the caller.
type Progress struct {
	screen *screen.Screen
	stay   []screen.Line

	text      string // of the current step, not yet printed for good
	printed   string // the part that has been
	withdrawn string // printed and then discarded; what a broken stream keeps is sent again
	activity  string // what the model is doing, if it is streaming
	failure   string // of the last attempt, so that retries do not repeat it
	stepCalls bool
	calls     []*call
	tasks     []stretto.Event // the latest update of each live task
	approvals []stretto.Event
}

type call struct {
	id, tool, arguments, state string
	started                    time.Time
}

// NewProgress returns a view on s.
func NewProgress(s *screen.Screen) *Progress { return &Progress{screen: s} }

// Approvals returns the requests that have no decision yet, the oldest first.
func (p *Progress) Approvals() []stretto.Event { return p.approvals }

// Show takes the next event.
func (p *Progress) Show(e stretto.Event) {
	switch e.Type {
	case stretto.EventTurnStarted:
		if e.Cause == stretto.CauseTask {
			p.say(screen.Dim, "· task %s has reported", e.Task)
		}
	case stretto.EventStepStarted:
		p.settleWithdrawal()
		p.activity, p.stepCalls = "waiting for "+e.Model, false
	case stretto.EventReasoning:
		p.activity = "thinking"
	case stretto.EventText:
		p.addText(e.Text)
	case stretto.EventTextDiscarded:
		p.discard(e.Error)
	case stretto.EventStepFinished, stretto.EventTurnFinished:
		p.endText()
	case stretto.EventStepRetrying:
		p.say(screen.Dim, "· trying again in %s", wait(e))
	case stretto.EventRequestAdjusted:
		p.say(screen.Yellow, "! %s", screen.Clip(screen.OneLine(e.Text), 300))
	case stretto.EventCompacted:
		p.say(screen.Dim, "· older messages were summarised")
	case stretto.EventTaskUpdated:
		p.updateTask(e)
	case stretto.EventSettled:
		p.calls, p.tasks, p.approvals = nil, nil, nil
	default:
		p.updateCall(e)
	}
	p.screen.Update(p.stay, p.live())
	p.stay = nil
}

// Close prints the text that is left and removes what was being redrawn.
func (p *Progress) Close() {
	p.endText()
	p.screen.Update(p.stay, nil)
	p.stay = nil
}

func (p *Progress) say(style screen.Style, format string, args ...any) {
	p.stay = append(p.stay, screen.Line{Text: fmt.Sprintf(format, args...), Style: style})
}

func (p *Progress) addText(delta string) {
	if rest, again := strings.CutPrefix(p.withdrawn, delta); again {
		p.printed, p.withdrawn = p.printed+delta, rest
		return
	}
	p.settleWithdrawal()
	p.text, p.activity = p.text+delta, ""
	if !p.screen.Interactive() {
		return
	}
	for extra := strings.Count(p.text, "\n") - liveLines; extra > 0; extra-- {
		var line string
		line, p.text, _ = strings.Cut(p.text, "\n")
		p.say(screen.Normal, "%s", line)
		p.printed += line + "\n"
	}
}

func (p *Progress) printText() {
	// Off a terminal, a step without calls is the answer, which goes to stdout.
	if text := strings.TrimRight(p.text, "\n "); text != "" && (p.screen.Interactive() || p.stepCalls) {
		p.say(screen.Normal, "%s", text)
	}
	p.printed, p.text = p.printed+p.text, ""
}

func (p *Progress) endText() {
	p.settleWithdrawal()
	p.printText()
	p.printed, p.activity, p.failure = "", "", ""
}

func (p *Progress) discard(reason string) {
	p.withdrawn, p.printed, p.text = p.printed, "", ""
	if !p.stepCalls { // so nothing is kept
		p.settleWithdrawal()
	}
	if reason != "" && reason != p.failure {
		p.say(screen.Yellow, "! the model's request failed: %s", screen.Clip(screen.OneLine(reason), 300))
	}
	p.failure, p.activity = reason, "waiting to try again"
}

func (p *Progress) settleWithdrawal() {
	if p.withdrawn != "" {
		p.say(screen.Yellow, "! the reply above was withdrawn")
	}
	p.withdrawn = ""
}

func (p *Progress) updateCall(e stretto.Event) {
	i := slices.IndexFunc(p.calls, func(c *call) bool { return c.id == e.Call })
	c := &call{id: e.Call, tool: screen.OneLine(e.Tool)}
	if i >= 0 {
		c = p.calls[i]
	}
	asked := func(a stretto.Event) bool { return a.Call == e.Call }
	switch e.Type {
	case stretto.EventToolSealed:
		c.arguments, c.state = screen.Clip(Arguments(e.Arguments), preview), "waiting"
		p.calls, p.stepCalls = append(p.calls, c), true
		p.printText() // what led to the call comes before it
	case stretto.EventToolStarted:
		c.state, c.started = "running", e.Time
		if !p.screen.Interactive() {
			p.say(screen.Normal, "→ %s", c)
		}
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
		if !slices.ContainsFunc(p.approvals, asked) {
			c.state, p.approvals = "needs approval", append(p.approvals, e)
			// Whole, for nobody can approve what they have not seen.
			p.say(screen.Yellow, "? %s %s needs approval: %s", c.id, c.tool, Arguments(e.Arguments))
		}
	case stretto.EventApprovalDecided:
		c.state, p.approvals = "waiting", slices.DeleteFunc(p.approvals, asked)
		p.say(screen.Dim, "· %s %s %s", c.id, c.tool, decision(e))
	case stretto.EventResultRequested:
		c.state = "needs a result"
		p.say(screen.Yellow, "? %s %s needs a result: %s", c.id, c.tool, Arguments(e.Arguments))
	case stretto.EventToolFinished:
		p.approvals = slices.DeleteFunc(p.approvals, asked)
		if i >= 0 {
			p.calls = slices.Delete(p.calls, i, i+1)
		}
		p.finish(c, e)
	}
}

func (p *Progress) finish(c *call, e stretto.Event) {
	switch {
	case e.Outcome == stretto.OutcomeRunning:
		p.say(screen.Cyan, "↷ %s  continues as task %s", c, e.Task)
	case e.Outcome.Failed():
		p.say(screen.Red, "✗ %s  %s: %s", c, e.Outcome, screen.Clip(screen.OneLine(e.Text), 200))
	case c.started.IsZero():
		p.say(screen.Green, "✓ %s", c)
	default:
		p.say(screen.Green, "✓ %s  %s", c, Duration(e.Time.Sub(c.started)))
	}
}

func (c *call) String() string { return strings.TrimSpace(c.id + " " + c.tool + " " + c.arguments) }

func (p *Progress) updateTask(e stretto.Event) {
	if e.Task == "" { // a subagent's log, about itself
		return
	}
	p.tasks = slices.DeleteFunc(p.tasks, func(t stretto.Event) bool { return t.Task == e.Task })
	if e.State.Live() {
		p.tasks = append(p.tasks, e)
	}
	if !e.State.Live() || !p.screen.Interactive() {
		p.say(screen.Dim, "· %s", taskLine(e))
	}
}

func taskLine(e stretto.Event) string {
	return strings.TrimSpace(fmt.Sprintf("task %s (%s) %s  %s", e.Task, screen.OneLine(cmp.Or(e.Agent, e.Tool)), e.State, e.Text))
}

func (p *Progress) live() (lines []screen.Line) {
	if p.text != "" {
		lines = append(lines, screen.Line{Text: p.text})
	}
	for _, c := range p.calls {
		lines = append(lines, screen.Line{Text: fmt.Sprintf("→ %s  %s", c, c.state), Style: screen.Cyan})
	}
	for _, t := range p.tasks {
		lines = append(lines, screen.Line{Text: "↷ " + taskLine(t), Style: screen.Cyan})
	}
	if p.activity != "" {
		lines = append(lines, screen.Line{Text: "· " + p.activity + "…", Style: screen.Dim})
	}
	return lines
}

func decision(e stretto.Event) string {
	s := "denied"
	if e.Approved != nil && *e.Approved {
		s = "approved"
	}
	if e.By != "" {
		s += " by " + e.By
	}
	if e.Reason != "" {
		s += ": " + e.Reason
	}
	return screen.OneLine(s)
}

// Arguments returns a call's arguments on one line, with nothing hidden.
func Arguments(raw json.RawMessage) string {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return screen.JSON(raw)
	}
	return screen.JSON(compact.Bytes())
}

func wait(e stretto.Event) string { return Duration(time.Duration(e.WaitMS) * time.Millisecond) }

// Duration rounds d to what a person would read.
func Duration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
