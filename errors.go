package stretto

import (
	"errors"
	"fmt"
)

// Errors from the client and the store wrap one of these, for [errors.Is].
var (
	ErrInvalid     = errors.New("invalid input")
	ErrTooLarge    = errors.New("too large")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict")      // such as a second decision on one approval
	ErrQueueFull   = errors.New("queue is full") // or the client is overloaded; nothing was stored
	ErrUnavailable = errors.New("unavailable")   // the store or Temporal cannot be reached
)

// ErrOutcomeUnknown is for a tool to wrap when it cannot tell whether its write
// took effect, as when a connection drops after the request was sent. The call's
// outcome is then [OutcomeUnknown], and the calls behind it do not run.
var ErrOutcomeUnknown = errors.New("outcome unknown")

// TurnError is a turn that ended without completing: it failed, was refused or
// cancelled, or reached a limit. Answer.Code says why.
type TurnError struct{ Answer Answer }

func (e *TurnError) Error() string {
	msg := fmt.Sprintf("turn %d", e.Answer.Turn)
	if e.Answer.Conversation != "" {
		msg += fmt.Sprintf(" of conversation %q", e.Answer.Conversation)
	}
	msg += " ended as " + string(e.Answer.Status)
	if e.Answer.Error != "" {
		msg += ": " + e.Answer.Error
	}
	return msg
}
