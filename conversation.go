package stretto

import (
	"encoding/json"
	"time"
)

// ConversationState is where a [Conversation] stands.
type ConversationState string

// The states of a conversation.
const (
	ConversationQueued     ConversationState = "queued"     // a turn waits for a worker
	ConversationRunning    ConversationState = "running"    // a turn is under way
	ConversationWaiting    ConversationState = "waiting"    // for an approval or an external result, here or in a subagent
	ConversationBackground ConversationState = "background" // no turn, but a task is live
	ConversationSettled    ConversationState = "settled"
)

// Conversation is a conversation's state at one moment.
type Conversation struct {
	ID     string            `json:"id"`
	Title  string            `json:"title,omitempty"`
	Agent  string            `json:"agent,omitempty"`
	Scope  Scope             `json:"scope,omitempty"`
	State  ConversationState `json:"state"`
	Status Status            `json:"status,omitempty"` // how its latest turn ended
	Turn   int               `json:"turn,omitempty"`   // the current turn, if any
	Turns  int               `json:"turns"`            // how many there have been, queued ones included
	Queued int               `json:"queued"`           // messages behind the current turn
	Tasks  int               `json:"live_tasks"`
	Focus  string            `json:"focus,omitempty"`
	Seq    int64             `json:"seq"` // of its latest event
	Usage  Usage             `json:"usage"`
	// UnknownCalls counts the writes, its subagents' included, that ended as [OutcomeUnknown].
	UnknownCalls int `json:"unknown_calls,omitempty"`

	// Approvals and Results are the calls that wait for a decision and for an
	// external result, its subagents' included.
	Approvals []PendingCall `json:"approvals"`
	Results   []PendingCall `json:"results"`

	Workflow string    `json:"workflow"` // its workflow id in Temporal
	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
}

// PendingCall is a call that waits for someone outside.
type PendingCall struct {
	Conversation string          `json:"conversation"`
	Scope        Scope           `json:"scope,omitempty"`
	Sender       string          `json:"sender,omitempty"` // whom it acts for
	Call         string          `json:"call"`             // c3, or t1.c3 for a subagent's
	Tool         string          `json:"tool"`
	Arguments    json.RawMessage `json:"arguments"` // those that will really run
	Task         string          `json:"task,omitempty"`
	Requested    time.Time       `json:"requested"`
	Expires      time.Time       `json:"expires,omitzero"`
}

// CallRecord is one call, whole.
type CallRecord struct {
	ID        string          `json:"call"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"` // as they ran, after any hook or approver
	Turn      int             `json:"turn"`
	Step      int             `json:"step"`
	Sender    string          `json:"sender,omitempty"` // whom it acts for
	Task      string          `json:"task,omitempty"`   // if it was offloaded, or started a subagent

	// Outcome is empty until the call has really ended, in the background or not.
	Outcome Outcome `json:"outcome,omitempty"`
	Result  string  `json:"result"`
	Media   []Part  `json:"media,omitempty"` // the images and PDFs that came with it

	Attempts int       `json:"attempts,omitempty"` // how often a worker has begun it
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
}

// Answer is how a turn ended.
type Answer struct {
	Conversation string `json:"conversation"`
	Turn         int    `json:"turn"`
	Status       Status `json:"status"`
	Text         string `json:"text"`
	Code         Code   `json:"code,omitempty"` // why, unless it completed
	Error        string `json:"error,omitempty"`
	Usage        Usage  `json:"usage"` // of that turn, with its subagents' until then
}

// Note is something that reflection has kept for an agent and a scope.
type Note struct {
	ID           string    `json:"id"`
	Agent        string    `json:"agent"`
	Scope        Scope     `json:"scope,omitempty"`
	Text         string    `json:"text"`
	Conversation string    `json:"conversation"` // where it was learnt; deleting that deletes the note
	Created      time.Time `json:"created"`
}
