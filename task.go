package stretto

import "time"

// TaskState is where a [Task] stands.
type TaskState string

// The states of a task, in order. A background tool starts at running. A
// subagent goes round again for each continuation.
const (
	TaskAccepted       TaskState = "accepted"
	TaskQueued         TaskState = "queued" // held by max_concurrent
	TaskRunning        TaskState = "running"
	TaskCompleted      TaskState = "completed"
	TaskFailed         TaskState = "failed"
	TaskTimedOut       TaskState = "timed_out"
	TaskCancelled      TaskState = "cancelled"
	TaskBudgetExceeded TaskState = "budget_exceeded" // out of tokens or steps
)

// Live reports whether the task has yet to finish.
func (s TaskState) Live() bool { return s == TaskAccepted || s == TaskQueued || s == TaskRunning }

// Task is an offloaded call (Tool is set) or a subagent (Agent is set).
type Task struct {
	// ID is t1, t2, … within its conversation. From the root, a subagent's own
	// tasks are addressed as t1.t2.
	ID    string    `json:"task"`
	State TaskState `json:"state"`
	Tool  string    `json:"tool,omitempty"`
	Agent string    `json:"agent,omitempty"`
	Label string    `json:"label,omitempty"`
	Call  string    `json:"call,omitempty"` // the call that started it
	Turn  int       `json:"turn,omitempty"`

	// Outcome tells a background tool's error from an unknown write.
	Outcome Outcome `json:"outcome,omitempty"`
	// Result is the tool's output or the subagent's latest answer. Lists leave it out.
	Result string `json:"result,omitempty"`
	// Error is a subagent's as its parent was told it, which under a scope is plainly.
	// Its own turn_finished has the detail.
	Error string `json:"error,omitempty"`

	// UnknownCalls counts the writes, in it or below it, that ended as [OutcomeUnknown].
	UnknownCalls int `json:"unknown_calls,omitempty"`
	// WorkedMS is from a tool's start, or the sum of a subagent's continuations, less its waits for a person or a slot.
	WorkedMS int64 `json:"worked_ms,omitempty"`

	Workflow string    `json:"workflow,omitempty"` // its workflow id in Temporal
	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
}
