package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

// Log prints a line for each event, and one for each run of deltas.
type Log struct {
	Out io.Writer

	first  stretto.Event // of the deltas in text
	deltas strings.Builder
}

// Add takes the next event.
func (l *Log) Add(e stretto.Event) {
	if e.Type != l.first.Type {
		l.Flush()
	}
	if e.Type != stretto.EventText && e.Type != stretto.EventReasoning {
		l.print(e)
		return
	}
	if l.first.Type == "" {
		l.first = e
	}
	l.deltas.WriteString(e.Text)
}

// Flush prints the deltas that are held back.
func (l *Log) Flush() {
	if l.first.Type != "" {
		l.first.Text = l.deltas.String()
		l.print(l.first)
	}
	l.first = stretto.Event{}
	l.deltas.Reset()
}

func (l *Log) print(e stretto.Event) {
	head := fmt.Sprintf("%5d  %s  %-18s  ", e.Seq, e.Time.Local().Format("15:04:05.000"), e.Type)
	// Indented, so that no line of a model's can pass for an event.
	body := strings.ReplaceAll(strings.TrimSpace(screen.Clean(details(e))), "\n", "\n"+strings.Repeat(" ", len(head)))
	fmt.Fprintln(l.Out, strings.TrimRight(head+body, " "))
}

func details(e stretto.Event) string {
	call := e.Call + " " + e.Tool + " "
	switch e.Type {
	case stretto.EventTurnStarted:
		return fmt.Sprintf("turn %d, %s, by %s %s", e.Turn, e.Agent, e.Cause, e.Task)
	case stretto.EventStepStarted:
		return fmt.Sprintf("step %d, %s", e.Step, e.Model)
	case stretto.EventStepFinished:
		return fmt.Sprintf("step %d, %s", e.Step, e.Stop)
	case stretto.EventTextDiscarded:
		return e.Error
	case stretto.EventStepRetrying:
		return fmt.Sprintf("step %d, in %s: %s", e.Step, wait(e), e.Error)
	case stretto.EventToolSealed, stretto.EventApprovalRequested, stretto.EventResultRequested:
		return call + Arguments(e.Arguments)
	case stretto.EventApprovalDecided:
		if e.Original != nil {
			return call + decision(e) + "\n" + Arguments(e.Arguments)
		}
		return call + decision(e)
	case stretto.EventMessageAccepted:
		if e.Sender != "" {
			return screen.OneLine(e.Sender) + ": " + e.Text
		}
	case stretto.EventRewound:
		return rewound(e)
	case stretto.EventToolStarted, stretto.EventToolProgress:
		return call + e.Text
	case stretto.EventToolFinished:
		return call + string(e.Outcome) + ": " + screen.Clip(screen.OneLine(e.Text), 120)
	case stretto.EventTaskUpdated:
		return fmt.Sprintf("%s (%s) %s", e.Task, cmp.Or(e.Agent, e.Tool), TaskState(e.State, e.Outcome))
	case stretto.EventTurnFinished:
		s := fmt.Sprintf("turn %d, %s", e.Turn, e.Status)
		if e.Code != "" && string(e.Code) != string(e.Status) {
			s += " (" + string(e.Code) + ")"
		}
		if s += byWhom(e); e.Usage != nil {
			s += fmt.Sprintf(", %d tokens", e.Usage.Total())
		}
		return s + "\n" + e.Error
	}
	return e.Text
}
