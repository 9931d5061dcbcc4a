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
	// Key, with Store, is the life that a Conversation or a Subagent is opened for.
	Key int64 `json:"key,omitempty,string"`
	// Deleted is the key of a life whose Turn or BackgroundTool is to end.
	Deleted int64 `json:"deleted,omitempty,string"`
}

// Header is what context propagators took from a message's sender: Temporal's
// payloads, serialized, by name.
type Header map[string][]byte

// SenderField is the one field of a Header that is Stretto's own, and plain text.
const SenderField = "stretto-sender"

// Sender is the name of whoever sent the message.
func (h Header) Sender() string { return string(h[SenderField]) }

// View is what a Conversation or a Subagent needs to know of the store.
type View struct {
	Key   int64                     `json:"key,omitempty,string"` // zero if there is no such conversation
	Agent string                    `json:"agent,omitempty"`
	State stretto.ConversationState `json:"state"`
	Turn  int                       `json:"turn,omitempty"` // the turn to run
	Tasks int                       `json:"tasks,omitempty"`
	// Header is that of the turn to run.
	Header Header `json:"header,omitempty"`
	// Closing asks a settled Conversation not to linger.
	Closing bool `json:"closing,omitempty"`
	// Reflect is the length of a transcript that has something new to reflect on.
	Reflect int `json:"reflect,omitempty"`
	// Rewinds comes with Reflect: after another, a length that has been reflected on is new again.
	Rewinds int `json:"rewinds,omitempty"`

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
	Before  time.Time `json:"before,omitzero"`
	Stopper Stopper   `json:"stopper,omitzero"`
	// Woken, from a workflow that serves whichever life has the id, are those that it has been opened for.
	Woken []Woken `json:"woken,omitempty"`
}

// Woken says that a run's wakes were for a life from the one of this number on,
// counting from 1. The key is zero if their sender named none.
type Woken struct {
	Wake int   `json:"wake"`
	Key  int64 `json:"key,omitempty,string"`
}

// Firing is what a schedule knows of its conversation.
type Firing struct {
	Schedule string `json:"schedule,omitempty"` // its id in Temporal
	// Life is the key of the conversation that it last fired into, or else was created for.
	Life int64 `json:"life,omitempty,string"`
	// Scoped: the request's scope is the conversation's, even if it is empty.
	Scoped bool `json:"scoped,omitempty"`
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
	Firing       *Firing         `json:"firing,omitempty"`
	Parts        []stretto.Part  `json:"parts,omitempty"`
	Mode         stretto.Mode    `json:"mode,omitempty"`
	Sender       string          `json:"sender,omitempty"`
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
	Run      string `json:"run,omitempty"`    // the one to cancel, if the store can no longer say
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

// Stopper is who cancelled or terminated a workflow, and why, as Temporal recorded it.
type Stopper struct {
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}
