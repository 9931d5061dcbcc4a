package stretto

import (
	"encoding/json"
	"time"
)

// EventType says what an [Event] reports. Readers ignore types that they do not know.
type EventType string

// The types of event, each with the fields that it sets beside Seq, Time and Turn.
const (
	EventMessageAccepted   EventType = "message_accepted"   // Text, Message, Mode, Sender, Attachments; Task if focus routed it
	EventTurnStarted       EventType = "turn_started"       // Agent, Cause, Sender (whom all its calls act for); Task for a wake-up
	EventStepStarted       EventType = "step_started"       // Step, Model; once for each attempt
	EventText              EventType = "text"               // Step, Text (a delta)
	EventReasoning         EventType = "reasoning"          // Step, Text (a delta)
	EventTextDiscarded     EventType = "text_discarded"     // Step, Error: drop that step's deltas so far
	EventStepFinished      EventType = "step_finished"      // Step, Stop, Usage
	EventStepRetrying      EventType = "step_retrying"      // Step, Error, Code, WaitMS: the step is tried again after that wait
	EventRequestAdjusted   EventType = "request_adjusted"   // Step, Text: what was left out of the request, and why
	EventToolSealed        EventType = "tool_sealed"        // Step, Call, Tool, Arguments
	EventApprovalRequested EventType = "approval_requested" // Call, Tool, Arguments, Expires; Task if a subagent asks
	EventApprovalDecided   EventType = "approval_decided"   // Call, Tool, Approved, By, Reason, Remember; Arguments and Original if edited; Task likewise
	EventResultRequested   EventType = "result_requested"   // an external tool waits: as approval_requested
	EventToolStarted       EventType = "tool_started"       // Call, Tool
	EventToolProgress      EventType = "tool_progress"      // Call, Tool, Text; Task once offloaded
	EventToolFinished      EventType = "tool_finished"      // Call, Tool, Outcome, Text (its start); Task if offloaded
	EventTaskUpdated       EventType = "task_updated"       // Task, State, and Agent or Tool and Call
	EventCompacted         EventType = "compacted"          // Step
	EventTurnFinished      EventType = "turn_finished"      // Status, Text, Error, Usage; Code unless completed; By and Reason if it was ended in Temporal
	EventRewound           EventType = "rewound"            // Turn is the last one kept, or zero: drop all that came of later ones
	EventSettled           EventType = "settled"            // no turn is running or queued, and no task is live; Status if it was cancelled
)

// Event is one entry of a conversation's log. Seq counts from 1 without gaps.
type Event struct {
	Seq  int64     `json:"seq"`
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	Turn int       `json:"turn,omitempty"`
	Step int       `json:"step,omitempty"`
	Text string    `json:"text,omitempty"`

	Message     string     `json:"message,omitempty"` // the sender's id for it
	Sender      string     `json:"sender,omitempty"`
	Attachments int        `json:"attachments,omitempty"` // how many; the transcript has them
	Mode        Mode       `json:"mode,omitempty"`
	Agent       string     `json:"agent,omitempty"`
	Cause       Cause      `json:"cause,omitempty"`
	Model       string     `json:"model,omitempty"`
	Stop        StopReason `json:"stop,omitempty"`

	Call      string          `json:"call,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Original  json.RawMessage `json:"original,omitempty"` // the arguments before an approver edited them
	Outcome   Outcome         `json:"outcome,omitempty"`

	Expires  time.Time `json:"expires,omitzero"`
	Approved *bool     `json:"approved,omitempty"`
	By       string    `json:"by,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Remember bool      `json:"remember,omitempty"` // the tool needs no more approvals in this conversation

	Task  string    `json:"task,omitempty"`
	State TaskState `json:"state,omitempty"`
	// TaskTurn is the turn, in Task's own log, that answers a message which the focus routed there.
	TaskTurn int `json:"task_turn,omitempty"`

	Status Status `json:"status,omitempty"`
	Code   Code   `json:"code,omitempty"`
	Error  string `json:"error,omitempty"`
	WaitMS int64  `json:"wait_ms,omitempty"`
	Usage  *Usage `json:"usage,omitempty"`
	// SavedMS estimates how much later a completed turn would have ended with [Parallel] dispatch.
	SavedMS int64 `json:"saved_ms,omitempty"`

	// Copied marks an event that retells a forked or imported transcript. Nothing ran.
	Copied bool `json:"copied,omitempty"`
}

// Mode says what a message does when a turn is already running.
type Mode string

// The modes. The zero value means Queue.
const (
	Queue     Mode = "queue"     // wait for a turn of its own
	Steer     Mode = "steer"     // join the running turn at its next step
	Interrupt Mode = "interrupt" // cancel the running turn and go next
)

// Cause says why a turn started.
type Cause string

// The causes of a turn.
const (
	CauseMessage Cause = "message"
	CauseTask    Cause = "task" // a wake-up: a task has finished
)

// Status says how a turn ended.
type Status string

// The ways for a turn to end.
const (
	StatusCompleted    Status = "completed"
	StatusFailed       Status = "failed"
	StatusCancelled    Status = "cancelled"
	StatusRefused      Status = "refused"
	StatusLimitReached Status = "limit_reached"
)

// Code says why a turn did not complete. Unlike an error's words it is stable; more may be added.
type Code string

// The codes, each with its turn's status.
const (
	CodeModelUnavailable Code = "model_unavailable"   // failed: an outage or a rate limit outlasted the retries
	CodeModelRejected    Code = "model_rejected"      // failed: the vendor took no form of the request
	CodeBadReply         Code = "bad_reply"           // failed: the reply was empty, malformed or too large
	CodeOutputMismatch   Code = "output_mismatch"     // failed: the answer does not match the output schema
	CodeInstructions     Code = "instructions_failed" // failed: InstructionsFor did
	CodeUnknownAgent     Code = "unknown_agent"       // failed: no worker has the agent
	CodeInternal         Code = "internal"            // failed: workers or the store kept failing
	CodeMaxSteps         Code = "max_steps"           // limit_reached
	CodeMaxTokens        Code = "max_tokens"          // limit_reached
	CodeQuota            Code = "quota"               // limit_reached: a quota of its scope is spent
	CodeLength           Code = "length"              // limit_reached: the answer was cut off
	CodeLoop             Code = "loop"                // limit_reached: the same calls kept getting the same results
	CodeRefused          Code = "refused"             // refused
	CodeCancelled        Code = "cancelled"           // cancelled

	// CodeModelUnreachable is for step_retrying alone: nothing listens at the address of the last model left.
	CodeModelUnreachable Code = "model_unreachable"
)
