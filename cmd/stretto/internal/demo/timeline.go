package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
)

const columns = 44

// bar is a model request or a call, in time since the message was accepted.
type bar struct {
	key, label          string
	sealed, from, until time.Duration
}

// Compare draws two turns from their events, to one scale.
func Compare(w io.Writer, eager, parallel []stretto.Event) {
	fast, slow := length(eager), length(parallel)
	scale := max(fast, slow)
	draw(w, "eager: each tool starts as soon as its call is complete", eager, scale)
	draw(w, "parallel: the tools wait for the end of the message", parallel, scale)
	fmt.Fprintf(w, "\n  ▒ model streaming   █ tool running   · call complete, tool waiting\n\n")
	fmt.Fprintf(w, "From message to answer: eager %.2f s, parallel %.2f s (%.2f×).\n", fast.Seconds(), slow.Seconds(), slow.Seconds()/fast.Seconds())
}

func length(events []stretto.Event) time.Duration {
	return events[len(events)-1].Time.Sub(events[0].Time)
}

func draw(w io.Writer, title string, events []stretto.Event, scale time.Duration) {
	fmt.Fprintf(w, "\n%s\n", title)
	column := func(d time.Duration) int { return int((d*columns + scale/2) / scale) }
	for _, b := range bars(events) {
		fill := "█"
		if b.label == "model" {
			fill = "▒"
		}
		sealed, from := column(b.sealed), column(b.from)
		until := max(column(b.until), from+1)
		line := strings.Repeat(" ", sealed) + strings.Repeat("·", max(0, from-sealed)) + strings.Repeat(fill, until-from)
		fmt.Fprintf(w, "  %-15s %-*s %.2f–%.2f s\n", b.label, columns+1, line, b.from.Seconds(), b.until.Seconds())
	}
}

func bars(events []stretto.Event) (all []bar) {
	for _, e := range events {
		at := e.Time.Sub(events[0].Time)
		key := fmt.Sprint(e.Step, e.Call)
		i := slices.IndexFunc(all, func(b bar) bool { return b.key == key })
		switch {
		case i < 0 && e.Type == stretto.EventStepStarted:
			all = append(all, bar{key, "model", at, at, at})
		case i < 0 && e.Type == stretto.EventToolSealed:
			all = append(all, bar{key, e.Tool, at, at, at})
		case i >= 0 && e.Type == stretto.EventToolStarted:
			all[i].from = at
		case i >= 0 && (e.Type == stretto.EventToolFinished || e.Type == stretto.EventStepFinished):
			all[i].until = at
		}
	}
	return all
}
