package prompts

import (
	"fmt"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// The arguments of Stretto's own tools, whose tags the model reads.
type (
	// RunAgentArgs are run_agent's.
	RunAgentArgs struct {
		Agent      string `json:"agent" jsonschema:"the agent's name"`
		Task       string `json:"task" jsonschema:"what to do, with all the context that it needs"`
		Background bool   `json:"background,omitempty" jsonschema:"return at once; the answer is delivered to you later"`
		Label      string `json:"label,omitempty" jsonschema:"a few words to know the task by"`
	}
	// ContinueAgentArgs are continue_agent's.
	ContinueAgentArgs struct {
		Task       string `json:"task" jsonschema:"the task's id, such as t1"`
		Message    string `json:"message"`
		Background bool   `json:"background,omitempty" jsonschema:"return at once; the answer is delivered to you later"`
	}
	// TaskArgs are those of a tool that takes one task.
	TaskArgs struct {
		Task string `json:"task" jsonschema:"the task's id, such as t1"`
	}
	// WaitTasksArgs are wait_tasks's.
	WaitTasksArgs struct {
		Tasks          []string `json:"tasks" jsonschema:"the tasks' ids"`
		TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`
	}
	// ReadResultArgs are read_result's.
	ReadResultArgs struct {
		Call   string `json:"call,omitempty" jsonschema:"the call's id, as the shortened result gave it"`
		Task   string `json:"task,omitempty" jsonschema:"the task's id"`
		Offset int    `json:"offset,omitempty" jsonschema:"in bytes"`
		Limit  int    `json:"limit,omitempty" jsonschema:"in bytes"`
	}
)

// The descriptions of Stretto's own tools.
const (
	RunAgent = "Starts a subagent on a task, and returns its answer. It sees only the task, not this conversation. " +
		"Several calls in one message run at once. The agents are:"
	ContinueAgent = "Sends another message to one of your subagents, which remembers its earlier work, and returns its answer."
	ListAgents    = "Lists the agents that run_agent can start."
	ListTasks     = "Lists your background calls and subagents, with their states."
	GetTask       = "Returns a task's state, and its result if it has one. Do not poll with this: results are delivered to you."
	TaskLog       = "Returns the latest progress of a task."
	WaitTasks     = "Waits until all the given tasks have finished, and returns their results. On timeout it returns what has finished."
	CancelTask    = "Cancels a task, with any tasks that it started."
	ReadResult    = "Reads more of a result that was shown only in part. Give either call or task."
)

// Notes in those tools' results, and the formats of their refusals.
const (
	AlreadyGiven = "You have been given its result already. get_task shows it again."
	ToldToStop   = "It has been told to stop."

	EmptyTask     = "the message for the agent is empty"
	UnknownAgent  = "unknown agent %q; you can start: %s"
	UnknownTask   = "this conversation has no task %q"
	NotASubagent  = "task %s is a tool call, not a subagent, and takes no messages"
	TooDeep       = "refused: the limit max_depth (%d) does not allow a subagent at this depth; do the work yourself"
	TooManyAgents = "refused: the limit max_active_per_conversation (%d) is reached; wait for a subagent to finish"
	TooManyWaits  = "give between 1 and %d tasks to wait for"
	WhichResult   = "give the call (such as c3) or the task (such as t1) that the shortened result named"
	NoResultYet   = "call %s has no result yet"
	BadOffset     = "offset %d is outside the result, which has %d bytes"
)

// AgentLine follows [RunAgent] for each agent.
func AgentLine(name, description string) string {
	return strings.TrimSuffix("\n- "+name+": "+description, ": ")
}

// Report is a task as the model reads it.
type Report struct {
	Task    string            `json:"task"`
	State   stretto.TaskState `json:"state"`
	Tool    string            `json:"tool,omitempty"`
	Agent   string            `json:"agent,omitempty"`
	Label   string            `json:"label,omitempty"`
	Outcome stretto.Outcome   `json:"outcome,omitempty"`
	Earlier []string          `json:"earlier_results,omitempty"`
	Result  any               `json:"result,omitempty"`
	Error   string            `json:"error,omitempty"`
	Note    string            `json:"note,omitempty"`
}

// JSON is a result made of v, which must encode.
func JSON(o stretto.Outcome, v any) stretto.Result {
	data, _ := schema.Marshal(v)
	return stretto.Result{Outcome: o, Text: string(data)}
}

// Placeholder is the result of a call that has moved to the background.
func Placeholder(task, tool string) stretto.Result {
	return JSON(stretto.OutcomeRunning, Report{Task: task, State: stretto.TaskRunning, Tool: tool,
		Note: "This call is still running in the background. Its result will be delivered to you when it finishes. " +
			"Do not poll for it, do not call it again, and do not claim that it has succeeded. " +
			"Go on with other work, end your turn, or use wait_tasks if you cannot continue without it."})
}

// LogLine is an event as task_log shows it.
func LogLine(e stretto.Event) string {
	switch e.Type {
	case stretto.EventText:
		return e.Text
	case stretto.EventTextDiscarded:
		return " [withdrawn]\n"
	case stretto.EventToolSealed:
		return fmt.Sprintf("\n[%s %s]\n", e.Tool, text.Clip(string(e.Arguments), 200))
	case stretto.EventToolProgress:
		return e.Text + "\n"
	case stretto.EventToolFinished:
		return fmt.Sprintf("[%s: %s]\n", e.Tool, e.Outcome)
	case stretto.EventTaskUpdated:
		return fmt.Sprintf("\n[%s]\n", strings.TrimSpace(e.Task+" "+string(e.State)))
	}
	return ""
}
