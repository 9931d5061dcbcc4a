// Package order decides which calls of a message may start. It is a pure state
// machine, and deterministic, so workflows use it.
package order

import "slices"

// Class is what a call may overlap with.
type Class string

// The classes of call.
const (
	Read       Class = "read"
	Idempotent Class = "idempotent"
	Write      Class = "write"
	Subagent   Class = "subagent"
)

// Writes reports whether calls of this class change the world themselves.
func (c Class) Writes() bool { return c == Write || c == Idempotent }

// Call is what the order needs to know of a call.
type Call struct {
	Class    Class `json:"class"`
	Parallel bool  `json:"parallel,omitempty"`
	// Held calls, like all of class Write, wait for the message to end normally.
	Held bool `json:"held,omitempty"`
}

// Overlaps reports whether the two may run at once, if they are neighbours.
func (c Call) Overlaps(d Call) bool {
	if c.Class.Writes() {
		return d.Class.Writes() && c.Parallel && d.Parallel
	}
	return c.Class == d.Class
}

type state uint8

const (
	unsealed state = iota // a later seal has overtaken this one
	sealed
	running
	finished
)

type entry struct {
	Call
	state state
}

// Schedule tracks the calls of one message, by their index in it. The zero
// value is ready to use.
type Schedule struct {
	calls   []entry
	first   int // every call before it has finished
	running int
	stop    int // if halted, no call from here on starts
	halted  bool
	ended   bool
}

// Seal records a call. Seals may come in any order and more than once; a repeat
// can only release a held call.
func (s *Schedule) Seal(index int, call Call) {
	if missing := index + 1 - len(s.calls); missing > 0 {
		s.calls = append(s.calls, make([]entry, missing)...)
	}
	if e := &s.calls[index]; e.state == unsealed {
		*e = entry{call, sealed}
	} else {
		e.Held = e.Held && call.Held
	}
}

// End records that the message is over. Unless it ended normally, nothing more starts.
func (s *Schedule) End(normally bool) {
	s.ended = true
	if !normally {
		s.haltAt(0)
	}
}

// Force marks a sealed call as running, for one that started elsewhere. It
// reports whether that is news.
func (s *Schedule) Force(index int) bool {
	if s.calls[index].state != sealed {
		return false
	}
	s.calls[index].state = running
	s.running++
	return true
}

// Finish records a call's end. If it blocks, as a write does that may still be
// under way, no call behind it starts.
func (s *Schedule) Finish(index int, blocks bool) {
	s.calls[index].state = finished
	s.running--
	if blocks {
		s.haltAt(index + 1)
	}
	for s.first < len(s.calls) && s.calls[s.first].state == finished {
		s.first++
	}
}

func (s *Schedule) haltAt(index int) {
	if !s.halted || index < s.stop {
		s.halted, s.stop = true, index
	}
}

// Start returns the calls that may start now, with at most width running, and
// marks them as running.
func (s *Schedule) Start(width int) (started []int) {
	for i := s.first; i < len(s.calls) && s.running < width; i++ {
		e, head := s.calls[i], s.calls[s.first]
		if e.state == unsealed || s.halted && i >= s.stop {
			break
		}
		// Overlap is transitive, so only an unbroken run of calls that overlap
		// the oldest unfinished one can be free.
		if i > s.first && !e.Overlaps(head.Call) {
			break
		}
		if e.state != sealed {
			continue
		}
		if !s.ended && (e.Held || e.Class == Write) {
			if width == 1 {
				break // one at a time also means in the order asked
			}
			continue
		}
		s.Force(i)
		started = append(started, i)
	}
	return started
}

// Running is the number of calls that have started and not finished.
func (s *Schedule) Running() int { return s.running }

// LastStarted is the highest index that has started, or -1.
func (s *Schedule) LastStarted() int {
	for i, e := range slices.Backward(s.calls) {
		if e.state >= running {
			return i
		}
	}
	return -1
}
