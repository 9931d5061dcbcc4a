package stretto

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/stretto/stretto/internal/schema"
)

// Agent is a model with instructions and tools. It lives on the worker;
// workflows know it by name, so editing it cannot break their replay.
type Agent struct {
	Name string
	// Description tells other agents what this one is for.
	Description string
	// Aliases are former names. Conversations, schedules and callers that use one get this agent.
	Aliases []string
	// Internal leaves the agent to other agents and to the team's own workflows.
	// A client can neither list it nor send to it.
	Internal bool

	Model Model
	// Fallbacks are tried in order when Model keeps failing or refuses the request.
	Fallbacks []Model
	// ContextWindow is the model's window in tokens. Older messages are
	// summarised as it fills. Zero means what the model's server says, or else
	// 200,000. A smaller figure from the server wins.
	ContextWindow int

	Instructions string
	// InstructionsFor, if set, is asked at each step, and its text follows
	// Instructions. Keep it stable, or the vendor's prompt cache misses.
	InstructionsFor func(ctx context.Context, scope Scope) (string, error)

	Tools    []Tool
	Toolsets []Toolset
	Hooks    []Hook
	// Subagents names the agents that this one may start.
	Subagents []string

	// Output is a JSON Schema that the final answer must match; see [SchemaFor].
	Output json.RawMessage
	// Dispatch says when calls start. The default is [Eager].
	Dispatch Dispatch
	// NoWake keeps finished tasks from starting a turn: their results wait for
	// the next message.
	NoWake bool
	// Reflect distils each settled conversation into notes, kept per agent and
	// scope, that later turns are given.
	Reflect bool
	// TaskQueue is where the agent's model calls and tools run, if not on the
	// conversation's queue.
	TaskQueue string
	// Limits overrides the deployment's, field by field.
	Limits Limits
}

// Dispatch says when the calls of a message start.
type Dispatch string

// The dispatch modes. All three keep the order that effects require.
const (
	Eager      Dispatch = "eager"      // each call as it seals
	Parallel   Dispatch = "parallel"   // after the message, overlapping
	Sequential Dispatch = "sequential" // after the message, one at a time
)

// SchemaFor infers a JSON Schema from T, as [NewTool] does. It panics if T
// cannot be JSON.
func SchemaFor[T any]() json.RawMessage {
	s, err := schema.For[T]()
	if err != nil {
		panic("stretto: " + err.Error())
	}
	return s
}

// The tools that Stretto itself offers to models.
var reservedTools = []string{
	"run_agent", "continue_agent", "list_agents", "list_tasks", "get_task",
	"task_log", "wait_tasks", "cancel_task", "read_result",
}

// Validate reports what is wrong with the agent's definition. Workers call it
// when they are set up.
func (a Agent) Validate() error {
	if err := a.validate(); err != nil {
		return fmt.Errorf("agent %q: %w", a.Name, err)
	}
	return nil
}

func (a Agent) validate() error {
	switch {
	case !namePattern.MatchString(a.Name):
		return errName
	case slices.ContainsFunc(a.Aliases, func(alias string) bool { return !namePattern.MatchString(alias) }):
		return fmt.Errorf("an alias: %w", errName)
	case a.Model == nil || slices.Contains(a.Fallbacks, nil):
		return errors.New("a model is missing")
	case a.Dispatch != "" && a.Dispatch != Eager && a.Dispatch != Parallel && a.Dispatch != Sequential:
		return fmt.Errorf("dispatch %q is not eager, parallel or sequential", a.Dispatch)
	case a.ContextWindow < 0:
		return errors.New("the context window is negative")
	}
	if err := schema.Check(a.Output); err != nil {
		return fmt.Errorf("output: %w", err)
	}
	seen := map[string]bool{}
	for _, t := range a.Tools {
		if err := t.Validate(); err != nil {
			return err
		}
		if slices.Contains(reservedTools, t.Name) {
			return fmt.Errorf("tool %q: the name is taken by one of Stretto's own tools", t.Name)
		}
		if seen[t.Name] {
			return fmt.Errorf("tool %q is listed twice", t.Name)
		}
		seen[t.Name] = true
	}
	l := a.Limits
	if cmp.Or(l.DrainTimeout, l.DeadWorkerTimeout, l.SweepPeriod, l.IdleTimeout, l.HandoverTimeout) != 0 || l.Subagents.MaxConcurrent != 0 {
		return errors.New("drain_timeout, dead_worker_timeout, sweep_period, idle_timeout, handover_timeout and subagents.max_concurrent " +
			"hold for the whole worker; set them in its limits, not an agent's")
	}
	return l.Validate()
}
