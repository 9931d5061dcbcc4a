package protocol

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/stretto/stretto"
)

// Ref names a conversation in a store.
type Ref struct {
	Store        string `json:"store"`
	Conversation string `json:"conversation"`
	// Key tells this conversation from a deleted one of the same id. Zero means
	// whichever has the id now.
	Key int64 `json:"key,omitempty,string"`
}

// Target makes a command or query of whatever embeds the reference.
func (r Ref) Target() Ref { return r }

// Settings are the worker's tunables. Workflows read them from recorded
// results, so changing them cannot break replay.
type Settings struct {
	Idle             time.Duration `json:"idle"`
	Heartbeat        time.Duration `json:"heartbeat"`
	Handover         time.Duration `json:"handover"`
	SearchAttributes bool          `json:"search_attributes,omitempty"`
}

// Wake tells a workflow to look at the store again. It carries no news itself,
// so it may be repeated or late.
type Wake struct {
	// Store is the sender's, for a Conversation, which may be left over from a store that was replaced.
	Store string `json:"store,omitempty"`
	Call  int    `json:"call,omitempty"` // for a Turn: the call whose wait is over, or 0 for a slot
}

// View is what a Conversation or a Subagent needs to know of the store.
type View struct {
	Key   int64                     `json:"key,omitempty,string"` // zero if there is no such conversation
	Agent string                    `json:"agent,omitempty"`
	State stretto.ConversationState `json:"state"`
	Turn  int                       `json:"turn,omitempty"` // the turn to run
	Tasks int                       `json:"tasks,omitempty"`
	// Closing asks a settled Conversation not to linger.
	Closing bool `json:"closing,omitempty"`
	// Reflect is the length of a transcript that has something new to reflect on.
	Reflect int `json:"reflect,omitempty"`

	// For a subagent: its open continuations in order, each known by its first
	// turn, and how long the first has left (zero while its clock is stopped).
	Continuations []int             `json:"runs,omitempty"`
	Remaining     time.Duration     `json:"remaining,omitempty"`
	Task          stretto.TaskState `json:"task,omitempty"`

	Settings Settings `json:"settings"`
}

// Cancel asks for a conversation's whole tree to stop.
type Cancel struct {
	Ref
	// Once makes a repeat of the same request harmless to later messages.
	Once string `json:"once,omitempty"`
	// Before, if set, is when the workflow was terminated. What later messages began is spared.
	Before time.Time `json:"before,omitzero"`
}

// Request is a message sent by a workflow: the input of Run and Send.
type Request struct {
	Conversation string          `json:"conversation,omitempty"`
	Agent        string          `json:"agent,omitempty"`
	Text         string          `json:"text"`
	Scope        stretto.Scope   `json:"scope,omitempty"`
	Output       json.RawMessage `json:"output,omitempty"`
	ID           string          `json:"id,omitempty"`
	Store        string          `json:"store,omitempty"`
}

// Watch asks for a turn's settled answer, or else for Workflow to be woken when there is one.
type Watch struct {
	TurnRef
	Workflow string `json:"workflow"`
}

// Reflection is the input of the Reflection workflow and its activity.
type Reflection struct {
	Ref
	Messages int `json:"messages"`
}

// OutboxEntry is something that Temporal must be told after a store transaction.
type OutboxEntry struct {
	ID       int64  `json:"-"` // in the outbox, if it is there
	Workflow string `json:"workflow"`
	Cancel   bool   `json:"cancel,omitempty"` // otherwise it is sent Wake
	Wake     Wake   `json:"wake,omitzero"`

	// Start is the workflow type to start, with Input on Queue, if none is running.
	Start string  `json:"start,omitempty"`
	Queue string  `json:"queue,omitempty"`
	Input CallRef `json:"input,omitzero"`
}

// Refusals are the errors that asking again cannot cure. One crosses Temporal
// as an application error whose details are its text.
var Refusals = []error{stretto.ErrNotFound, stretto.ErrInvalid, stretto.ErrTooLarge, stretto.ErrConflict, stretto.ErrQueueFull}

// Refusal returns the one of [Refusals] that err matches, or nil.
func Refusal(err error) error {
	for _, kind := range Refusals {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return nil
}
