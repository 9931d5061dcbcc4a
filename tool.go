package stretto

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto/internal/schema"
)

// Effect says what a tool does to the world. It decides when a call starts,
// what it overlaps with, and whether it runs again after a crash.
type Effect string

// The effects. The zero value means Write.
const (
	// Read starts at its seal, overlaps neighbouring reads and may run again.
	Read Effect = "read"
	// Idempotent starts at its seal, alone, and may run again with the same
	// idempotency key.
	Idempotent Effect = "idempotent"
	// Write starts when the message has ended normally, alone, and never runs twice.
	Write Effect = "write"
)

// Never is the OffloadAfter that keeps calls in the foreground.
const Never time.Duration = -1

// Tool is something that a model can call. Build one with [NewTool],
// [ActivityTool], [WorkflowTool] or [ExternalTool], or fill it in when the
// schema is only known at run time. Exactly one of Run, Activity, Workflow and
// External is set.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, an object. Nil accepts any object.
	Schema json.RawMessage

	// Run is given arguments that match Schema. Its error or panic becomes a
	// result that the model reads.
	Run func(ctx context.Context, arguments json.RawMessage) (Result, error)
	// Activity and Workflow name a Temporal type that takes the arguments as
	// its one parameter.
	Activity string
	Workflow string
	// External calls wait for a client to post their result.
	External bool

	// Secrets are credentials that the tool uses. They are blanked from its
	// agent's results, errors and logs. Values under 8 bytes are ignored.
	Secrets []string

	ToolOptions

	invalid error // a constructor's complaint, kept for Validate
}

// ToolOptions is a tool's policy. The zero value is a write with the
// deployment's limits.
type ToolOptions struct {
	Effect Effect
	// Parallel lets neighbouring writes that are all so marked overlap.
	Parallel bool
	// Inline is for a fast read. The worker that streams its step runs it, and it
	// gets an activity of its own only if it outlasts the step.
	Inline bool
	// OffloadAfter overrides [Limits.OffloadAfter]; [Never] exempts the tool.
	OffloadAfter time.Duration
	// Timeout overrides [Limits.Timeout]. For an external tool it bounds the
	// wait, which otherwise has no end.
	Timeout time.Duration
	// Gate holds a call for which it is true until the message has ended normally.
	// It is asked before any hook.
	Gate Predicate
	// Approval makes a call for which it is true wait for a decision. It sees
	// the arguments as hooks have left them.
	Approval Predicate
	// ApprovalExpiry denies a call that nobody has decided by then. Zero waits forever.
	ApprovalExpiry time.Duration
	// OffloadApprovalAfter makes a task of a call that has waited so long for its
	// approval, so that the turn can go on and answer. Zero or [Never] keeps the turn waiting.
	OffloadApprovalAfter time.Duration
	// TaskQueue is where the tool runs, if not on its agent's queue.
	TaskQueue string
	// HeartbeatTimeout is for an Activity that heartbeats. Without it, the
	// death of that activity's worker is only noticed at Timeout.
	HeartbeatTimeout time.Duration
	// Retry tries an Activity again after an error, within Timeout. It is for a
	// read or an idempotent tool. Without it, the model reads the first error.
	Retry *RetryPolicy
}

// RetryPolicy is Temporal's, with the same defaults.
type RetryPolicy struct {
	MaxAttempts     int           `json:"max_attempts,omitempty"`     // the first included; zero for no bound
	InitialInterval time.Duration `json:"initial_interval,omitempty"` // default 1 s
	MaxInterval     time.Duration `json:"max_interval,omitempty"`     // default 100 times the first
	Backoff         float64       `json:"backoff,omitempty"`          // what each wait is multiplied by; default 2
	NonRetryable    []string      `json:"non_retryable,omitempty"`    // types of application error
}

func (p *RetryPolicy) validate() error {
	switch {
	case p == nil:
	case p.MaxAttempts < 0 || p.MaxAttempts > math.MaxInt32 || p.InitialInterval < 0:
		return errors.New("retry: the attempts or the first interval are out of range")
	case p.MaxInterval != 0 && p.MaxInterval < cmp.Or(p.InitialInterval, time.Second):
		return errors.New("retry: the longest interval is shorter than the first")
	case p.Backoff != 0 && !(p.Backoff >= 1 && p.Backoff <= math.MaxFloat64):
		return errors.New("retry: the backoff is a number from 1")
	case slices.ContainsFunc(p.NonRetryable, func(kind string) bool { return strings.HasPrefix(kind, "TemporalTimeout:") }):
		return errors.New("retry: a timeout is not a type of application error")
	}
	return nil
}

// Result is what a tool returns.
type Result struct {
	Text  string `json:"text"`
	Media []Part `json:"media,omitempty"` // see [Media]
	// Outcome is set by Stretto, for hooks to read.
	Outcome Outcome `json:"outcome,omitempty"`
}

// Toolset supplies tools that are only known at run time, such as an MCP
// server's. It is asked at each step and each call, so it should cache. If it
// fails, the step goes on without its tools.
type Toolset interface {
	Tools(ctx context.Context) ([]Tool, error)
}

// NewTool makes a tool of a function. The schema is inferred from In, a struct
// or map: `json` tags name the fields, `jsonschema` tags describe them, and a
// field without omitempty or omitzero is required. A type T with a method
// Enum() []T takes only those values. The model reads Out as JSON, or as it is
// if Out is a string or a [Result].
func NewTool[In, Out any](name, description string, fn func(context.Context, In) (Out, error), opts ToolOptions) Tool {
	t := describe[In](name, description, opts)
	if fn == nil {
		return t
	}
	t.Run = func(ctx context.Context, arguments json.RawMessage) (Result, error) {
		var in In
		if err := schema.Unmarshal(arguments, &in); err != nil {
			return Result{}, fmt.Errorf("bad arguments: %w", err)
		}
		out, err := fn(ctx, in)
		if err != nil {
			return Result{}, err
		}
		return toResult(out)
	}
	return t
}

// ActivityTool makes a tool of an existing Temporal activity that takes one In,
// in any language and, with [ToolOptions.TaskQueue], on any task queue.
func ActivityTool[In any](name, description, activityType string, opts ToolOptions) Tool {
	t := describe[In](name, description, opts)
	t.Activity = activityType
	return t
}

// WorkflowTool makes a tool of an existing Temporal workflow that takes one In.
func WorkflowTool[In any](name, description, workflowType string, opts ToolOptions) Tool {
	t := describe[In](name, description, opts)
	t.Workflow = workflowType
	return t
}

// ExternalTool makes a tool whose calls wait, durably, for a client to post the result.
func ExternalTool[In any](name, description string, opts ToolOptions) Tool {
	t := describe[In](name, description, opts)
	t.External = true
	return t
}

func describe[In any](name, description string, opts ToolOptions) Tool {
	s, err := schema.For[In]()
	return Tool{Name: name, Description: description, Schema: s, ToolOptions: opts, invalid: err}
}

func toResult(out any) (Result, error) {
	switch v := out.(type) {
	case Result:
		return v, nil
	case string:
		return Result{Text: v}, nil
	}
	text, err := schema.Marshal(out)
	if err != nil {
		return Result{}, fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return Result{Text: string(text)}, nil
}

// What every vendor accepts as a tool's name.
var namePattern = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)

var errName = errors.New("a name is 1 to 64 letters, digits, _ or -, and starts with a letter or _")

// Validate reports what is wrong with the tool's definition. Workers call it
// when they are set up.
func (t Tool) Validate() error {
	if err := t.validate(); err != nil {
		return fmt.Errorf("tool %q: %w", t.Name, err)
	}
	return nil
}

func (t Tool) validate() error {
	ways := 0
	for _, set := range []bool{t.Run != nil, t.Activity != "", t.Workflow != "", t.External} {
		if set {
			ways++
		}
	}
	switch {
	case t.invalid != nil:
		return t.invalid
	case !namePattern.MatchString(t.Name):
		return errName
	case ways != 1:
		return errors.New("set exactly one of Run, Activity, Workflow and External")
	case t.Effect != "" && t.Effect != Read && t.Effect != Idempotent && t.Effect != Write:
		return fmt.Errorf("effect %q is not read, idempotent or write", t.Effect)
	case t.Inline && (t.Effect != Read || t.Run == nil):
		return errors.New("only a read that runs on the worker can be inline")
	case t.Retry != nil && (t.Activity == "" || t.Effect != Read && t.Effect != Idempotent):
		return errors.New("only an activity whose effect is read or idempotent can be retried")
	case t.OffloadAfter < Never, t.OffloadApprovalAfter < Never, t.Timeout < 0, t.ApprovalExpiry < 0, t.HeartbeatTimeout < 0:
		return errors.New("a duration is negative")
	}
	return cmp.Or(t.Retry.validate(), schema.CheckObject(t.Schema))
}
