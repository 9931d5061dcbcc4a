package request

import (
	"slices"
	"time"

	"github.com/stretto/stretto"
)

const (
	// A step repeats if it equals one of this many before it, which finds short cycles too.
	loopSpan = 4
	// How many repeats in a row bring the warning, and how many end the turn.
	warnWrites, stopWrites = 2, 4
	warnReads, stopReads   = 9, 29
	// Calls that take this long are waiting for something.
	waiting = 2 * time.Second
)

// Loop follows whether a turn's steps make the same calls with the same results.
type Loop struct {
	At      int     `json:"at,omitempty"` // the position of the last results seen
	Recent  []int64 `json:"recent,omitempty"`
	Repeats int     `json:"repeats,omitempty"`
	Warned  bool    `json:"warned,omitempty"`

	// What the latest step calls for.
	Warn bool `json:"-"`
	Stop bool `json:"-"`
}

// Calls is what the transcript does not say of a step's calls.
type Calls struct {
	Wrote bool
	Took  time.Duration
}

// Watch takes the calls that the transcript ends with, if it ends with any.
func (s Step) Watch(calls Calls) Loop {
	l, n := s.Memory.Loop, len(s.Messages)
	if n < 2 || s.Messages[n-1].Role != stretto.RoleTool {
		return Loop{}
	}
	if l.At == s.end() { // an earlier attempt has seen them
		return l
	}
	if l.At != s.end()-2 { // something else was said in between
		l = Loop{}
	}
	var texts [][]byte
	for _, p := range slices.Concat(s.Messages[n-2].Parts, s.Messages[n-1].Parts) {
		if p.Call != "" {
			texts = append(texts, []byte(p.Tool), p.Arguments, []byte(p.Outcome), []byte(p.Text), p.Data)
		}
	}
	step, slow := Digest(texts...), calls.Took >= waiting
	if l.Repeats++; !slices.Contains(l.Recent, step) || slow && !calls.Wrote {
		l.Repeats, l.Warned = 0, false
	}
	l.At, l.Recent = s.end(), append([]int64{step}, l.Recent[:min(len(l.Recent), loopSpan-1)]...)
	warn, stop := warnReads, stopReads
	if calls.Wrote && !slow { // a slow write may be a shell that sleeps and looks
		warn, stop = warnWrites, stopWrites
	}
	l.Stop, l.Warn = l.Warned && l.Repeats >= stop, !l.Warned && l.Repeats >= warn
	l.Warned = l.Warned || l.Warn
	return l
}
