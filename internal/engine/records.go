package engine

import (
	"encoding/json"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// The types in this file are the store's format. Add fields, but never change
// a JSON name or its meaning without a migration. The first release drops fields
// that it does not know from these records, so what must outlast one of its
// workers goes in a content kind of its own.

// Conversation is the record of a conversation or a subagent.
type Conversation struct {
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

	Busy        bool    `json:"busy,omitempty"`   // a settled event is due
	Active      int     `json:"active,omitempty"` // the current turn
	Begun       bool    `json:"begun,omitempty"`
	Cancelling  bool    `json:"cancelling,omitempty"`
	Step        step    `json:"step,omitzero"`
	Queued      []int   `json:"queued,omitempty"`  // turns, in the order that they will run
	Undelivered []entry `json:"pending,omitempty"` // for the next step
	// Lead is the steps that were begun ahead, until their Turn has caught up. If
	// the first release drops it, or a step's claim, the Turn skips or retries the step.
	Lead []lead `json:"lead,omitempty"`
	// Place is that of a root conversation in the line, if it has one.
	Place place `json:"place,omitzero"`

	Live         []int    `json:"live,omitempty"`       // tasks
	Background   []int    `json:"background,omitempty"` // unfinished calls that have a workflow
	Waiters      []int    `json:"waiters,omitempty"`    // calls of wait_tasks
	PendingCalls []string `json:"asks,omitempty"`       // calls in this subtree that wait for someone outside
	Watchers     []string `json:"watchers,omitempty"`   // workflows to wake when it settles
	Focus        string   `json:"focus,omitempty"`

	Status stretto.Status `json:"status,omitempty"` // of the latest turn to end
	// Stopper is who has cancelled or terminated its work in Temporal, until the next turn begins.
	Stopper protocol.Stopper `json:"stopper,omitzero"`
	// Unknown counts the calls, here or in a subagent, that ended as unknown.
	Unknown int `json:"unknown,omitempty"`
	// Rewinds counts the times that its messages were cut short, which spoils any copy of them.
	Rewinds int `json:"rewinds,omitempty"`
	// Tasks up to CopiedTasks are named in a copied transcript, and are another conversation's.
	CopiedTasks int `json:"copied_tasks,omitempty"`

	Wakeups     int    `json:"wakeups,omitempty"`
	MaxWakeups  int    `json:"max_wakeups,omitempty"`
	WakeupsOff  bool   `json:"muted,omitempty"` // results wait for the next message
	LastMessage millis `json:"asked,omitempty"` // when it or a subagent last had a message from outside
	Closing     bool   `json:"closing,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	// Summarised messages are replaced by the summary in what the model sees.
	// The model counted Tokens when there were TokensAt messages.
	Summarised int   `json:"summarised,omitempty"`
	Tokens     int64 `json:"tokens,omitempty"`
	TokensAt   int   `json:"tokens_at,omitempty"`
	Reflects   bool  `json:"reflects,omitempty"`
	Reflected  int   `json:"reflected,omitempty"`

	// For a subagent. Its clock stops while it or a descendant has a pending call or
	// stalls for a slot.
	Continuation int                    `json:"run,omitempty"` // the current one, by its first turn
	Limits       stretto.SubagentLimits `json:"limits,omitzero"`
	Slot         slotState              `json:"slot,omitempty"`
	Stalls       int                    `json:"stalls,omitempty"`
	PausedAt     millis                 `json:"paused_at,omitempty"`
	Paused       time.Duration          `json:"paused,omitempty"` // in all, before PausedAt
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
	Model     int                `json:"model,omitempty"` // as in its attempt
	// The claim on an attempt that runs ahead, and why it broke if it has.
	Owner   string            `json:"owner,omitempty"`
	Token   string            `json:"token,omitempty"`
	Failure *protocol.Failure `json:"failure,omitempty"`
	// Its calls are numbered from First.
	First   int `json:"first,omitempty"`
	Calls   int `json:"calls,omitempty"`
	Running int `json:"running,omitempty"`
	Waiting int `json:"waiting,omitempty"`
}

// entry is a message or a report in the inbox.
type entry struct {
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
	HasTools bool            `json:"has_tools,omitempty"` // its message brought some
	Rewound  bool            `json:"rewound,omitempty"`

	Budget     int64          `json:"budget,omitempty"`
	Usage      stretto.Usage  `json:"usage,omitzero"`  // with its descendants'
	Typed      bool           `json:"typed,omitempty"` // its answer is JSON
	Mismatches int            `json:"rejects,omitempty"`
	TextAt     int            `json:"text_at,omitempty"` // the last message in which the model said something
	Status     stretto.Status `json:"status,omitempty"`

	Saved time.Duration `json:"saved,omitempty"` // by starting calls at their seals

	ContinuationOf int           `json:"run_of,omitempty"`
	Continuation   *continuation `json:"run,omitempty"` // on a continuation's first turn
}

// continuation is the work that one message gives a subagent.
type continuation struct {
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

type call struct {
	Policy  protocol.Call `json:"policy"`
	Tool    string        `json:"tool"`
	Agent   string        `json:"agent"`
	Turn    int           `json:"turn"`
	Step    int           `json:"step"`
	Invalid string        `json:"reject,omitempty"`  // why it cannot run
	Checked bool          `json:"checked,omitempty"` // a read that needs no more checks, and so may be started ahead
	Trace   string        `json:"trace,omitempty"`
	Sealed  millis        `json:"sealed"`

	// State, Prepared and Ready spell its stage; see call.go.
	State    CallStage        `json:"state,omitempty"`
	Prepared bool             `json:"prepared,omitempty"` // hooks and approval are behind it
	Amended  bool             `json:"amended,omitempty"`
	Decided  bool             `json:"decided,omitempty"`
	Waiting  protocol.Waiting `json:"waiting,omitempty"`
	Deadline millis           `json:"deadline,omitempty"`
	Ready    bool             `json:"ready,omitempty"` // what it waited for has come

	// These are set only once the first release has gone.
	OffloadAt millis `json:"offload_at,omitempty"` // when its wait for approval becomes a task
	Edited    bool   `json:"edited,omitempty"`     // by its approver
	Recheck   bool   `json:"recheck,omitempty"`    // hooks have yet to see the edit

	HandedOver millis `json:"left,omitempty"` // when a worker that lacks its tool first left it to another

	// The claim.
	Owner      string           `json:"owner,omitempty"`
	Token      string           `json:"token,omitempty"`
	Remote     *protocol.Remote `json:"remote,omitempty"`
	Executions int              `json:"runs,omitempty"`
	Started    millis           `json:"started,omitempty"`
	Cancel     bool             `json:"cancel,omitempty"`

	Finished millis          `json:"finished,omitempty"`
	Outcome  stretto.Outcome `json:"outcome,omitempty"`
	Clipped  bool            `json:"clipped,omitempty"`
	Task     int             `json:"task,omitempty"` // if offloaded

	// For task tools: the subagent and continuation that it started, the tasks
	// that it waits for, and the inbox entries that its result delivers.
	Subagent     int   `json:"subagent,omitempty"`
	Continuation int   `json:"run,omitempty"`
	Awaits       []int `json:"awaits,omitempty"`
	Delivers     []int `json:"delivers,omitempty"`
}

type task struct {
	N            int               `json:"n"`
	State        stretto.TaskState `json:"state"`
	Agent        string            `json:"agent,omitempty"`
	Label        string            `json:"label,omitempty"`
	Call         int               `json:"call"`
	Turn         int               `json:"turn"`
	Seq          int64             `json:"seq,omitempty"`   // its call's events come later
	Quiet        bool              `json:"quiet,omitempty"` // the model cancelled it, and need not be woken to hear so
	Continuation int               `json:"run,omitempty"`   // the latest to finish
	Rewound      bool              `json:"rewound,omitempty"`
	Created      millis            `json:"created"`
	Unknown      int               `json:"unknown,omitempty"` // as its conversation's
	Worked       time.Duration     `json:"worked,omitempty"`  // by a subagent's finished continuations
	Since        millis            `json:"since,omitempty"`   // when it last became live
	Updated      millis            `json:"updated"`
}

// millis is a time in Unix milliseconds; zero means none.
type millis int64

func (m millis) time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

func (m millis) add(d time.Duration) millis { return m + millis(d.Milliseconds()) }
func (m millis) sub(n millis) time.Duration { return time.Duration(m-n) * time.Millisecond }
