package protocol

import (
	"encoding/json"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
)

// TurnRef names a turn.
type TurnRef struct {
	Ref
	Turn int `json:"turn"`
}

// TargetTurn is like [Ref.Target].
func (r TurnRef) TargetTurn() int { return r.Turn }

// TurnInput is the input of the Turn workflow.
type TurnInput struct {
	TurnRef
	Agent    string   `json:"agent,omitempty"`
	Step     int      `json:"step,omitempty"`  // how many are done, after a continue-as-new
	Queue    string   `json:"queue,omitempty"` // the agent's own task queue, once known
	Settings Settings `json:"settings"`
	// Orphaned: it has outlived the run that started it, and so a cancel is not that run's doing.
	Orphaned bool `json:"orphaned,omitempty"`
}

// Execution names a workflow's run.
type Execution struct {
	Workflow string `json:"workflow"`
	Run      string `json:"run"`
}

// Attempt is one request to a model, and the token for its writes to the store.
type Attempt struct {
	TurnRef
	Step    int `json:"step"`
	Attempt int `json:"attempt"`
	Model   int `json:"model,omitempty"` // 0 is the agent's model, 1 its first fallback
	// Closed says that the step ran ahead and is over, so that there is only its result to fetch.
	Closed bool `json:"closed,omitempty"`
}

// Call is a sealed call's policy.
type Call struct {
	order.Call
	N            int           `json:"n"`
	Summary      string        `json:"summary,omitempty"`
	OffloadAfter time.Duration `json:"offload_after,omitempty"` // zero for never
	Timeout      time.Duration `json:"timeout"`
	Queue        string        `json:"queue,omitempty"`
	// Inline calls are run by their step's worker, and need no activity if they end with the step.
	Inline bool `json:"inline,omitempty"`
	// Started is set on the calls under way of a message that did not end normally, and Outcome on those that are over.
	Started bool            `json:"started,omitempty"`
	Outcome stretto.Outcome `json:"outcome,omitempty"`
}

// Seal is the signal that calls have sealed and are in the store. A call may
// come again when its gate has released it.
type Seal struct {
	Step    int    `json:"step"`
	Attempt int    `json:"attempt"`
	First   int    `json:"first"` // the number of the message's first call
	Width   int    `json:"width"` // how many calls may run at once
	Calls   []Call `json:"calls"`
}

// StepResult says how an attempt ended. At most one of Status, Stop, Failure,
// Cancelled, Queued, Redirect and SkipTo is set; with none, try again.
type StepResult struct {
	// Status: the turn has finished.
	Status stretto.Status `json:"status,omitempty"`
	// Stop: the message is in the transcript, with exactly these calls.
	Stop  stretto.StopReason `json:"stop,omitempty"`
	Calls []Call             `json:"calls,omitempty"`
	Width int                `json:"width,omitempty"`
	// Failure: the attempt broke, and the Turn must settle it.
	Failure *Failure `json:"failure,omitempty"`
	// Cancelled: a cancel is recorded, and the Turn must close.
	Cancelled bool `json:"cancelled,omitempty"`
	// Queued: a subagent must wait for a slot.
	Queued bool `json:"queued,omitempty"`
	// Redirect: the agent runs on this task queue.
	Redirect string `json:"redirect,omitempty"`
	// SkipTo: the store is already at this step, as after a reset.
	SkipTo int `json:"skip_to,omitempty"`
	// Closed, beside Status or SkipTo, are the steps from this one on that ran ahead and are over.
	Closed []ClosedStep `json:"closed,omitempty"`

	// Attempt is the highest that the store has seen for this step.
	Attempt int    `json:"attempt,omitempty"`
	Agent   string `json:"agent,omitempty"`
}

// ClosedStep is a step whose calls all have their results.
type ClosedStep struct {
	Step  int    `json:"step"`
	Calls []Call `json:"calls,omitempty"`
}

// WorkerLost is the message of that Failure.
const WorkerLost = "the worker was lost while the model was writing"

// Failure is why an attempt broke, with the policy for trying again.
type Failure struct {
	Message    string        `json:"message"`
	Retryable  bool          `json:"retryable,omitempty"`
	RetryAfter time.Duration `json:"retry_after,omitempty"`
	Attempts   int           `json:"attempts,omitempty"` // allowed for each model
	Models     int           `json:"models,omitempty"`
	Code       stretto.Code  `json:"code,omitempty"`
	// RetryFor, if set, bounds the retries on one model in place of Attempts, or as well if Counted.
	RetryFor time.Duration `json:"retry_for,omitempty"`
	Counted  bool          `json:"counted,omitempty"`
	// Unreachable: nothing listens at the model's address.
	Unreachable bool `json:"unreachable,omitempty"`
	// Elsewhere: this worker lacks the agent or has another store.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// Outage: a worker or the store failed, not the model.
	Outage bool `json:"outage,omitempty"`
}

// Salvage ends a broken attempt, keeping its message up to call Keep.
type Salvage struct {
	Attempt
	Keep   int    `json:"keep,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Wait, if set, is how long the Turn will wait to try again if nothing is kept.
	Wait time.Duration `json:"wait,omitempty"`
	Code stretto.Code  `json:"code,omitempty"`
}

// CloseTurn ends a turn that did not end by itself.
type CloseTurn struct {
	TurnRef
	Status stretto.Status `json:"status"`
	Error  string         `json:"error,omitempty"`
	Code   stretto.Code   `json:"code,omitempty"`
}

// CallRef names a call.
type CallRef struct {
	Ref
	Call int `json:"call,omitempty"`
}

// TargetCall is like [Ref.Target].
func (r CallRef) TargetCall() int { return r.Call }

// ToolInput is the input of the tool activity. It may be sent any number of
// times: the store says what is left to do.
type ToolInput struct {
	CallRef
	// NoOffload waits for the result, past the threshold.
	NoOffload bool `json:"stay,omitempty"`
	// Launched says that the workflow which the call needs has been started.
	Launched bool `json:"launched,omitempty"`
	// Report is the result of a team's own activity or workflow, to be stored.
	Report *Report `json:"report,omitempty"`
}

// Report is a result that a BackgroundTool workflow obtained under Token.
type Report struct {
	Token   string          `json:"token"`
	Outcome stretto.Outcome `json:"outcome"`
	Text    string          `json:"text,omitempty"`
}

// CallStatus says where a call stands. If nothing is set, ask again.
type CallStatus struct {
	// Outcome: the model has its result; for OutcomeRunning, a placeholder.
	Outcome stretto.Outcome `json:"outcome,omitempty"`
	Task    int             `json:"task,omitempty"`
	// Slow: it is still running, or still waits for approval, at its threshold.
	Slow bool `json:"slow,omitempty"`
	// NoOffload: it cannot move to the background.
	NoOffload bool `json:"stay,omitempty"`
	// Waiting: it waits for a Wake, or until Wait has passed if that is set.
	Waiting Waiting       `json:"waiting,omitempty"`
	Wait    time.Duration `json:"wait,omitempty"`

	// Background and Subagent name a workflow that must be running.
	Background bool   `json:"background,omitempty"`
	Subagent   string `json:"subagent,omitempty"`
}

// Waiting is what a call waits for.
type Waiting string

// The durable waits. None holds a worker's slot.
const (
	WaitApproval Waiting = "approval"
	WaitResult   Waiting = "result"
	WaitTasks    Waiting = "tasks"
	WaitSubagent Waiting = "subagent"
	WaitSlot     Waiting = "slot"
)

// Remote is a team's own activity or workflow as a tool.
type Remote struct {
	Activity  string               `json:"activity,omitempty"`
	Workflow  string               `json:"workflow,omitempty"`
	Queue     string               `json:"queue,omitempty"`
	Heartbeat time.Duration        `json:"heartbeat,omitempty"`
	Retry     *stretto.RetryPolicy `json:"retry,omitempty"`
}

// Adoption is what a BackgroundTool workflow learns of its call.
type Adoption struct {
	Header  Header          `json:"header,omitempty"`
	Call    Call            `json:"call"`
	Agent   string          `json:"agent,omitempty"`
	Task    int             `json:"task,omitempty"`
	Outcome stretto.Outcome `json:"outcome,omitempty"` // set if it has already ended

	// Unclaimed: the call became a task while it waited for approval, and has not started.
	// Waiting and Wait are as in [CallStatus].
	Unclaimed bool          `json:"unclaimed,omitempty"`
	Waiting   Waiting       `json:"waiting,omitempty"`
	Wait      time.Duration `json:"wait,omitempty"`

	// Remote is set if this run of the workflow holds the claim and must execute it.
	Remote    *Remote         `json:"remote,omitempty"`
	Token     string          `json:"token,omitempty"`
	Key       string          `json:"key,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Remaining time.Duration   `json:"remaining,omitempty"`

	Settings Settings `json:"settings"`
}

// CancelGrace is how long a cancelled call has to return before its outcome is
// decided without it.
const CancelGrace = 2 * time.Second

// MaxExecutions bounds how often a read or idempotent call starts, so that one which
// kills its worker cannot kill them all forever.
const MaxExecutions = 8

// Blocks reports whether, after this outcome, the call may yet take effect, so
// that those behind it must not run.
func (c Call) Blocks(o stretto.Outcome) bool {
	return o == stretto.OutcomeUnknown || c.Class.Writes() && (o == stretto.OutcomeRunning || o == stretto.OutcomeTimedOut)
}

// MaxCalls bounds the calls of one message, so that a step fits Temporal's
// limits on payloads and history.
const MaxCalls = 1000
