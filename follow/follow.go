// Package follow hands the events of all conversations to your code, durably.
//
// A [Follower] has a name, under which the store keeps its place in each
// conversation. Any number of processes may run it, and one at a time is its
// owner. It gets a conversation's events in order and at least once, starting
// with those that come after it was first run. However slow or broken it is, it
// holds back no turn and no other follower.
//
// Give followers to worker.Options, or run them anywhere else with [Start].
package follow

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/stretto/stretto"
)

// Follower is a durable reader of events across conversations.
type Follower struct {
	// Name is its identity in the store: up to 100 letters, digits and . _ - :
	Name string

	// Events are the types that it wants. None means all.
	Events []stretto.EventType
	// Scope keeps it to the conversations whose scope has all these pairs.
	Scope stretto.Scope
	// Subagents adds the logs of those conversations' subagents.
	Subagents bool

	// Handle is called for one batch of a conversation at a time, and for many
	// conversations at once. After an error or a panic it gets the same events
	// again, later and perhaps with more; only that conversation waits. See [Later]
	// and [Permanent]. Its context ends after Timeout, or with the ownership.
	Handle func(ctx context.Context, b Batch) error
	// Run, if set, runs beside Handle while this process is the owner, and must
	// return when its context ends. If it returns before that, its error is shown
	// in the follower's status, and it is called again with back-off.
	Run func(ctx context.Context) error

	// MaxBatch is the most events in a batch. The default is 256. Nothing waits for a batch to fill.
	MaxBatch int
	// Concurrency is the most calls of Handle at once. The default is 64.
	Concurrency int
	// Timeout bounds a call of Handle. The default is a minute.
	Timeout time.Duration
	// RetryFor is how long a batch is tried, at waits that grow from a second to
	// an hour. Then its events are parked for an operator to replay, and the
	// conversation moves on. The default is 72 hours.
	RetryFor time.Duration
}

// Batch is some events of one log, in order. None has Copied set.
type Batch struct {
	// Conversation is the id of the conversation. For a subagent's log it is the
	// root's, Task is the subagent's path there, such as t1 or t1.t2, and Agent is the subagent's.
	Conversation string
	Task         string
	Agent        string
	Scope        stretto.Scope
	// Log names the log for good. A conversation that is deleted and begun again under its id has another.
	Log    string
	Events []stretto.Event
}

// ID names an event of the batch. It is the same at every delivery, and no other event of any store has it.
func (b Batch) ID(e stretto.Event) string { return fmt.Sprint(b.Log, "_", e.Seq) }

// Later marks an error of Handle or Run as one to try again after this wait, as
// for a rate limit. It waits an hour at most. Zero leaves it to the back-off.
func Later(err error, wait time.Duration) error { return &verdict{error: err, wait: wait} }

// Permanent marks an error of Handle that trying again would not cure. The batch is parked at once.
func Permanent(err error) error { return &verdict{error: err, permanent: true} }

type verdict struct {
	error
	wait      time.Duration
	permanent bool
}

func (v *verdict) Error() string { return fmt.Sprint(v.error) }
func (v *verdict) Unwrap() error { return v.error }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:-]{0,99}$`)

// Validate reports what is wrong with the follower.
func (f Follower) Validate() error {
	var err error
	switch {
	case !validName.MatchString(f.Name):
		err = errors.New("a name has up to 100 letters, digits and . _ - : and starts with a letter or a digit")
	case f.Handle == nil:
		err = errors.New("it needs Handle")
	case f.MaxBatch < 0 || f.Concurrency < 0 || f.Timeout < 0 || f.RetryFor < 0:
		err = errors.New("MaxBatch, Concurrency, Timeout and RetryFor cannot be negative")
	default:
		return nil
	}
	return fmt.Errorf("follower %q: %w", f.Name, err)
}
