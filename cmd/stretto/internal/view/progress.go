// Package view turns a conversation's events and records into text for people.
package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

// liveLines of a reply stay erasable, in case its attempt is withdrawn.
const liveLines = 12

// Progress shows a conversation as it goes. On a terminal, text streams and
// each call has a line that follows its state. Elsewhere it prints a line for
// each change, and leaves answers to the caller.
type Progress struct {
	// Whole, if set, returns the command that prints all of a failure which is shown in part.
	Whole func(stretto.Event) string

	screen *screen.Screen
	stay   []screen.Line

	turn      int    // the latest that was seen to start
	text      string // of the current step, not yet printed for good
	printed   string // the part that has been
	withdrawn string // printed and then discarded; what a broken stream keeps is sent again
	stopped   string // discarded for no failure, as by a cancel, and not yet printed
	activity  string // what the model is doing, if it is streaming
	failure   string // of the last attempt, so that retries do not repeat it
	stepCalls bool
	calls     []*call
	offloaded map[string]*call
	tasks     []stretto.Event // the latest update of each live task
	approvals []stretto.Event
}

// NewProgress returns a view on s.
func NewProgress(s *screen.Screen) *Progress {
	return &Progress{screen: s, offloaded: map[string]*call{}}
}

// Show takes the next event.
func (p *Progress) Show(e stretto.Event) {
	switch e.Type {
	case stretto.EventTurnStarted:
		if p.turn = e.Turn; e.Cause == stretto.CauseTask {
			p.say(screen.Dim, "· task %s has reported", e.Task)
		}
	case stretto.EventStepStarted:
		p.settleWithdrawal()
		p.activity, p.stepCalls, p.stopped = "waiting for "+e.Model, false, ""
	case stretto.EventReasoning:
		p.activity = "thinking"
	case stretto.EventText:
		p.addText(e.Text)
	case stretto.EventTextDiscarded:
		p.discard(e.Error)
	case stretto.EventStepFinished:
		p.endText()
	case stretto.EventTurnFinished:
		p.endTurn(e)
	case stretto.EventStepRetrying:
		p.explainFailure(e.Error)
		p.say(screen.Dim, "· trying again in %s", wait(e))
	case stretto.EventRewound:
		p.say(screen.Dim, "· %s", rewound(e))
	case stretto.EventRequestAdjusted:
		p.say(screen.Yellow, "! %s", screen.Clip(screen.OneLine(e.Text), 300))
	case stretto.EventCompacted:
		p.say(screen.Dim, "· older messages were summarised")
	case stretto.EventTaskUpdated:
		p.updateTask(e)
	case stretto.EventSettled:
		p.calls, p.tasks, p.approvals, p.activity, p.failure = nil, nil, nil, "", ""
	default:
		p.updateCall(e)
	}
	p.flush()
}

func (p *Progress) flush() {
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

// endTurn keeps what a cancelled turn had written, which no transcript has.
func (p *Progress) endTurn(e stretto.Event) {
	if e.Status == stretto.StatusCancelled && p.stopped+p.withdrawn != "" {
		p.say(screen.Normal, "%s [stopped]", strings.TrimRight(p.stopped, "\n "))
		p.stopped, p.withdrawn = "", ""
	}
	if p.turn == 0 || e.Turn == p.turn { // and not one that was queued behind it
		p.endText()
	}
	if who := byWhom(e); who != "" {
		p.say(screen.Yellow, "! turn %d was ended in Temporal%s", e.Turn, who)
	}
}

func (p *Progress) discard(reason string) {
	if reason == "" {
		p.stopped = p.text
	}
	p.withdrawn, p.printed, p.text = p.printed, "", ""
	if reason == "" {
		return
	}
	if !p.stepCalls { // so nothing is kept
		p.settleWithdrawal()
	}
	p.explainFailure(reason)
}

func (p *Progress) explainFailure(reason string) {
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

func (p *Progress) live() (lines []screen.Line) {
	if p.text != "" {
		lines = append(lines, screen.Line{Text: p.text})
	}
	for _, c := range p.calls {
		lines = append(lines, screen.Line{Text: fmt.Sprintf("→ %s  %s", c, c.state), Style: screen.Cyan})
	}
	for _, t := range p.tasks {
		lines = append(lines, screen.Line{Text: strings.TrimSpace("↷ " + taskLine(t) + "  " + t.Text), Style: screen.Cyan})
	}
	if p.activity != "" {
		lines = append(lines, screen.Line{Text: "· " + p.activity + "…", Style: screen.Dim})
	}
	return lines
}

func rewound(e stretto.Event) string {
	if e.Turn == 0 {
		return "rewound to the start"
	}
	return fmt.Sprintf("rewound to the end of turn %d", e.Turn)
}

func wait(e stretto.Event) string { return Duration(time.Duration(e.WaitMS) * time.Millisecond) }

// Duration rounds d to what a person would read.
func Duration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
