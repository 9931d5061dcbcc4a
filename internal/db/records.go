package db

import (
	"encoding/json"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// The types in this file are the store's format. Add fields, but never rename
// one or change its meaning without a migration.

type conversation struct {
	Key     int64         `json:"key"`
	ID      string        `json:"id"`
	Root    int64         `json:"root"`
	Queue   string        `json:"queue"`
	Agent   string        `json:"agent,omitempty"`
	Scope   stretto.Scope `json:"scope,omitempty"`
	Created millis        `json:"created"`
	Updated millis        `json:"updated,omitempty"`
	Usage   stretto.Usage `json:"usage,omitzero"`

	// The last number given to each kind of thing.
	Seq      int64 `json:"seq,omitempty"`
	Messages int   `json:"messages,omitempty"`
	Turns    int   `json:"turns,omitempty"`
	Calls    int   `json:"calls,omitempty"`
	Tasks    int   `json:"tasks,omitempty"`
	Inbox    int   `json:"inbox,omitempty"`
	// MessagesSeq is the last event that the transcript accounts for.
	MessagesSeq int64 `json:"messages_seq,omitempty"`

	Busy       bool      `json:"busy,omitempty"`   // a settled event is due
	Active     int       `json:"active,omitempty"` // the current turn
	Begun      bool      `json:"begun,omitempty"`
	Cancelling bool      `json:"cancelling,omitempty"`
	Step       step      `json:"step,omitzero"`
	Queued     []int     `json:"queued,omitempty"`  // turns, in the order that they will run
	Pending    []pending `json:"pending,omitempty"` // inbox entries for the next step

	Live       []int    `json:"live,omitempty"`       // tasks
	Background []int    `json:"background,omitempty"` // unfinished calls that have a workflow
	Waiters    []int    `json:"waiters,omitempty"`    // calls of wait_tasks
	Asks       []string `json:"asks,omitempty"`       // calls in this subtree that wait for someone outside
	Watchers   []string `json:"watchers,omitempty"`   // workflows to wake when it settles
	Focus      string   `json:"focus,omitempty"`

	Wakeups     int    `json:"wakeups,omitempty"`
	MaxWakeups  int    `json:"max_wakeups,omitempty"`
	Muted       bool   `json:"muted,omitempty"` // results wait for the next message
	Asked       millis `json:"asked,omitempty"` // when it or a subagent last had a message from outside
	Closing     bool   `json:"closing,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	// Summarised messages are replaced by the summary in what the model sees.
	// The model counted Tokens when there were TokensAt messages.
	Summarised int   `json:"summarised,omitempty"`
	Tokens     int64 `json:"tokens,omitempty"`
	TokensAt   int   `json:"tokens_at,omitempty"`
	// Rejected is read and written by release 1 alone.
	Rejected  []int `json:"rejected,omitempty"`
	Reflects  bool  `json:"reflects,omitempty"`
	Reflected int   `json:"reflected,omitempty"`

	// For a subagent. Its clock stops while it or a descendant has an ask or
	// stalls for a slot.
	Run      int                    `json:"run,omitempty"` // the current continuation, by its first turn
	Limits   stretto.SubagentLimits `json:"limits,omitzero"`
	Slot     slotState              `json:"slot,omitempty"`
	Stalls   int                    `json:"stalls,omitempty"`
	PausedAt millis                 `json:"paused_at,omitempty"`
	Paused   time.Duration          `json:"paused,omitempty"` // in all, before PausedAt

	stored      []byte // as it was read; nil if new
	storedState stretto.ConversationState
	deleted     bool
}

// step is the current turn's latest step. Earlier ones are in the transcript.
type step struct {
	N         int                `json:"n,omitempty"`
	Attempt   int                `json:"attempt,omitempty"`
	Streaming bool               `json:"streaming,omitempty"`
	Writes    int                `json:"writes,omitempty"` // by this attempt, so that a repeat is known
	Stop      stretto.StopReason `json:"stop,omitempty"`   // set once its message is in the transcript
	Refusal   string             `json:"refusal,omitempty"`
	Ended     millis             `json:"ended,omitempty"`
	Width     int                `json:"width,omitempty"`
	// Its calls are numbered from First.
	First   int `json:"first,omitempty"`
	Calls   int `json:"calls,omitempty"`
	Running int `json:"running,omitempty"`
	Waiting int `json:"waiting,omitempty"`
}

// pending is an inbox entry that is not in the transcript yet.
type pending struct {
	N     int  `json:"n"`
	Task  int  `json:"task,omitempty"` // zero for a user's message
	Quiet bool `json:"quiet,omitempty"`
	Steer bool `json:"steer,omitempty"`
}

type turn struct {
	N        int             `json:"n"`
	Agent    string          `json:"agent,omitempty"`
	Cause    stretto.Cause   `json:"cause"`
	Inbox    int             `json:"inbox,omitempty"`
	Urgent   bool            `json:"urgent,omitempty"`
	Output   json.RawMessage `json:"output,omitempty"`
	Accepted millis          `json:"accepted"`
	Seq      int64           `json:"seq,omitempty"` // all its events come later
	Trace    string          `json:"trace,omitempty"`

	Budget  int64          `json:"budget,omitempty"`
	Usage   stretto.Usage  `json:"usage,omitzero"`  // with its descendants'
	Typed   bool           `json:"typed,omitempty"` // its answer is JSON
	Rejects int            `json:"rejects,omitempty"`
	TextAt  int            `json:"text_at,omitempty"` // the last message in which the model said something
	Status  stretto.Status `json:"status,omitempty"`

	RunOf int  `json:"run_of,omitempty"`
	Run   *run `json:"run,omitempty"` // on a continuation's first turn
}

// run is one continuation of a subagent.
type run struct {
	Caller     int  `json:"caller,omitempty"` // the parent's call, if it waits in the foreground
	Quiet      bool `json:"quiet,omitempty"`  // its report wakes nobody
	ParentTurn int  `json:"parent_turn,omitempty"`

	Started millis        `json:"started,omitempty"`
	Paused  time.Duration `json:"paused,omitempty"` // the conversation's, when it started
	Tokens  int64         `json:"tokens,omitempty"`
	Last    int           `json:"last,omitempty"` // its latest finished turn

	// End, once set, is how it will finish, or did.
	End   stretto.TaskState `json:"end,omitempty"`
	Error string            `json:"error,omitempty"`
}

type callState string

const (
	callSealed  callState = ""
	callWaiting callState = "waiting"
	callRunning callState = "running"
	callDone    callState = "done"
)

type call struct {
	Policy protocol.Call `json:"policy"`
	Tool   string        `json:"tool"`
	Agent  string        `json:"agent"`
	Turn   int           `json:"turn"`
	Step   int           `json:"step"`
	Reject string        `json:"reject,omitempty"` // why it cannot run
	Trace  string        `json:"trace,omitempty"`
	Sealed millis        `json:"sealed"`

	State    callState        `json:"state,omitempty"`
	Prepared bool             `json:"prepared,omitempty"` // hooks and approval are behind it
	Amended  bool             `json:"amended,omitempty"`
	Decided  bool             `json:"decided,omitempty"`
	Waiting  protocol.Waiting `json:"waiting,omitempty"`
	Deadline millis           `json:"deadline,omitempty"`
	Ready    bool             `json:"ready,omitempty"` // what it waited for has come

	Left millis `json:"left,omitempty"` // when a worker that lacks its tool first left it to another

	// The claim.
	Owner   string           `json:"owner,omitempty"`
	Token   string           `json:"token,omitempty"`
	Remote  *protocol.Remote `json:"remote,omitempty"`
	Runs    int              `json:"runs,omitempty"`
	Started millis           `json:"started,omitempty"`
	Cancel  bool             `json:"cancel,omitempty"`

	Finished millis          `json:"finished,omitempty"`
	Outcome  stretto.Outcome `json:"outcome,omitempty"`
	Clipped  bool            `json:"clipped,omitempty"`
	Task     int             `json:"task,omitempty"` // if offloaded

	// For task tools: the subagent and continuation that it started, the tasks
	// that it waits for, and the inbox entries that its result delivers.
	Subagent int   `json:"subagent,omitempty"`
	Run      int   `json:"run,omitempty"`
	Awaits   []int `json:"awaits,omitempty"`
	Delivers []int `json:"delivers,omitempty"`
}

type task struct {
	N       int               `json:"n"`
	State   stretto.TaskState `json:"state"`
	Agent   string            `json:"agent,omitempty"`
	Label   string            `json:"label,omitempty"`
	Call    int               `json:"call"`
	Turn    int               `json:"turn"`
	Seq     int64             `json:"seq,omitempty"`   // its call's events come later
	Quiet   bool              `json:"quiet,omitempty"` // the model cancelled it, and need not be woken to hear so
	Run     int               `json:"run,omitempty"`   // its latest finished continuation
	Created millis            `json:"created"`
	Since   millis            `json:"since,omitempty"` // when it last became live
	Updated millis            `json:"updated"`
}

// contentKind names what a row of stretto_contents holds, and what its n counts.
type contentKind string

const (
	contentInbox     contentKind = "inbox"     // stretto.Message, by inbox entry, until delivered
	contentLead      contentKind = "lead"      // []stretto.Part since the call before, ending in the call
	contentArguments contentKind = "arguments" // as hooks amended them, by call
	contentResult    contentKind = "result"    // stretto.Result, whole, by call
	contentShown     contentKind = "shown"     // stretto.Result as clipped, by call
	contentDraft     contentKind = "draft"     // []stretto.Part of a broken attempt
	contentAnswer    contentKind = "answer"    // stretto.Answer, by turn
	contentSummary   contentKind = "summary"   // string
	contentMemory    contentKind = "memory"    // request.Memory
	contentRequest   contentKind = "request"   // sentRequest, by requestKey
	contentPiece     contentKind = "piece"     // a request.Frame or one of its long texts, by digest
)
