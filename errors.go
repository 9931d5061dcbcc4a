package stretto

import "errors"

// Errors from the client and the store wrap one of these, for [errors.Is].
var (
	ErrInvalid     = errors.New("invalid input")
	ErrTooLarge    = errors.New("too large")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict") // such as a second decision on one approval
	ErrQueueFull   = errors.New("queue is full")
	ErrUnavailable = errors.New("unavailable") // the store or Temporal cannot be reached
)

// ErrOutcomeUnknown is for a tool to wrap when it cannot tell whether its write
// took effect, as when a connection drops after the request was sent. The call's
// outcome is then [OutcomeUnknown], and the calls behind it do not run.
var ErrOutcomeUnknown = errors.New("outcome unknown")
