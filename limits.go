package stretto

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Limits bounds what agents may do. A zero field takes its default. The json
// names are those of the agents file.
type Limits struct {
	// OffloadAfter is how long a call may run before it moves to the background.
	// [Never] turns offloading off, whatever a tool says. Default 10 s.
	OffloadAfter time.Duration `json:"offload_after,omitempty"`
	// Timeout bounds a call's whole life. Default 30 min.
	Timeout time.Duration `json:"timeout,omitempty"`
	// RetryFor is how long one step waits out a model's outage or rate limit.
	// Default 5 min, or 30 s while there is a fallback left.
	RetryFor time.Duration `json:"retry_for,omitempty"`

	MaxParallelCalls  int   `json:"max_parallel_calls,omitempty"`  // per message; default 32
	MaxSteps          int   `json:"max_steps,omitempty"`           // per turn; default 200
	MaxAttempts       int   `json:"max_attempts,omitempty"`        // per step and model; default 5, but unless it is set, RetryFor alone bounds an outage
	MaxOutputAttempts int   `json:"max_output_attempts,omitempty"` // answers checked against Agent.Output; default 3
	MaxQueuedMessages int   `json:"max_queued_messages,omitempty"` // per conversation; default 100
	MaxActiveTasks    int   `json:"max_active_tasks,omitempty"`    // background tools per conversation; default 50
	MaxWakeups        int   `json:"max_wakeups,omitempty"`         // in a row without a user's message; default 50
	MaxTokens         int64 `json:"max_tokens,omitempty"`          // per turn, with its descendants; default none
	MaxNotes          int   `json:"max_notes,omitempty"`           // per agent and scope; default 50

	MaxMessageBytes  int `json:"max_message_bytes,omitempty"`  // a user's or a model's; default 20 MiB
	MaxArgumentBytes int `json:"max_argument_bytes,omitempty"` // default 4 MiB
	MaxResultBytes   int `json:"max_result_bytes,omitempty"`   // default 32 MiB
	// MaxShownBytes is how much of a result's text the model is shown. It pages
	// the rest with read_result. Default 32 KiB.
	MaxShownBytes int `json:"max_shown_bytes,omitempty"`

	// RunAhead has workers start reads and model requests without waiting for
	// Temporal to ask, and so outside any activity and its interceptors. It is
	// off by default, but on in the command. Set it with new(true).
	RunAhead *bool `json:"run_ahead,omitempty"`

	Subagents SubagentLimits `json:"subagents,omitzero"`

	// The rest hold for a whole worker, and an agent cannot override them.

	DrainTimeout      time.Duration `json:"drain_timeout,omitempty"`       // for running calls at shutdown; default 25 s
	DeadWorkerTimeout time.Duration `json:"dead_worker_timeout,omitempty"` // to notice a dead worker; default 6 s
	SweepPeriod       time.Duration `json:"sweep_period,omitempty"`        // default 10 s
	IdleTimeout       time.Duration `json:"idle_timeout,omitempty"`        // before a settled Conversation closes; default 1 min
	// HandoverTimeout is how long work whose agent or tool this worker lacks is
	// left for another worker. Default 1 min.
	HandoverTimeout time.Duration `json:"handover_timeout,omitempty"`
}

// SubagentLimits bounds the subagents that an agent starts.
type SubagentLimits struct {
	MaxConcurrent            int           `json:"max_concurrent,omitempty"`              // per task queue, so not for an agent to set; more are queued; default 32
	MaxActivePerConversation int           `json:"max_active_per_conversation,omitempty"` // more are refused; default 8
	MaxDepth                 int           `json:"max_depth,omitempty"`                   // deeper ones are refused; default 2
	RunTimeout               time.Duration `json:"run_timeout,omitempty"`                 // per continuation, less queue and approval time; default 15 min
	MaxTokens                int64         `json:"max_tokens,omitempty"`                  // per continuation; default none
}

// DefaultLimits returns the defaults. Given to a worker or an agent, its MaxAttempts
// and RetryFor count as set.
func DefaultLimits() Limits {
	return Limits{
		OffloadAfter: 10 * time.Second, Timeout: 30 * time.Minute, RetryFor: 5 * time.Minute,
		MaxParallelCalls: 32, MaxSteps: 200, MaxAttempts: 5, MaxOutputAttempts: 3,
		MaxQueuedMessages: 100, MaxActiveTasks: 50, MaxWakeups: 50, MaxNotes: 50,
		MaxMessageBytes: 20 << 20, MaxArgumentBytes: 4 << 20, MaxResultBytes: 32 << 20, MaxShownBytes: 32 << 10,
		Subagents:    SubagentLimits{MaxConcurrent: 32, MaxActivePerConversation: 8, MaxDepth: 2, RunTimeout: 15 * time.Minute},
		DrainTimeout: 25 * time.Second, DeadWorkerTimeout: 6 * time.Second, SweepPeriod: 10 * time.Second,
		IdleTimeout: time.Minute, HandoverTimeout: time.Minute,
	}
}

// Or returns l with each zero field taken from base.
func (l Limits) Or(base Limits) Limits {
	to, from := reflect.ValueOf(&l).Elem(), reflect.ValueOf(base)
	for _, f := range limitFields {
		if field := to.FieldByIndex(f.Index); field.IsZero() {
			field.Set(from.FieldByIndex(f.Index))
		}
	}
	return l
}

// Validate reports a limit that is out of range.
func (l Limits) Validate() error {
	if l.OffloadAfter == Never {
		l.OffloadAfter = 0
	}
	for _, f := range limitFields {
		if v := reflect.ValueOf(l).FieldByIndex(f.Index); v.CanInt() && v.Int() < 0 {
			return fmt.Errorf("limit %s is negative", f.Name)
		}
	}
	if l.DeadWorkerTimeout != 0 && l.DeadWorkerTimeout < 2*time.Second {
		return fmt.Errorf("limit dead_worker_timeout is %s; Temporal's timers need at least 2s", l.DeadWorkerTimeout)
	}
	return nil
}

// limitFields are named as in the agents file.
var limitFields = leafFields(reflect.TypeFor[Limits](), nil, "")

func leafFields(t reflect.Type, at []int, prefix string) (leaves []reflect.StructField) {
	for f := range t.Fields() {
		f.Index = append(at[:len(at):len(at)], f.Index...)
		f.Name, _, _ = strings.Cut(prefix+f.Tag.Get("json"), ",")
		if f.Type.Kind() == reflect.Struct {
			leaves = append(leaves, leafFields(f.Type, f.Index, f.Name+".")...)
		} else {
			leaves = append(leaves, f)
		}
	}
	return leaves
}
