package agentsfile

import (
	"time"

	"github.com/stretto/stretto"
)

// These types are the format. decode fills them in by their tags, and
// agents.schema.json is generated from them. Besides json, the tags are doc,
// enum, and short: the key that a plain value stands for in place of a mapping.

type fileSpec struct {
	source
	Schema    string                  `json:"$schema" doc:"For editors; Stretto ignores it."`
	Providers named[providerSpec]     `json:"providers" doc:"Model servers. anthropic, openai, gemini, ollama and openrouter are built in."`
	Tools     named[toolSpec]         `json:"tools" doc:"New tools, and changes to built-in ones."`
	MCP       named[mcpSpec]          `json:"mcp" doc:"MCP servers. An agent lists their tools as SERVER.TOOL or SERVER.*."`
	Agents    named[agentSpec]        `json:"agents" doc:"The agents. The first that is not internal is the default."`
	Channels  named[channelSpec]      `json:"channels" doc:"Bots on Slack, Telegram and Discord."`
	Limits    located[stretto.Limits] `json:"limits" doc:"The deployment's limits."`
	Prices    named[priceSpec]        `json:"prices" doc:"What a million tokens cost, by the model's name as usage records it."`
	Quotas    []quotaSpec             `json:"quotas" doc:"What each scope may run and spend."`
	Webhooks  named[webhookSpec]      `json:"webhooks" doc:"URLs that are sent the events of all conversations."`
}

type providerSpec struct {
	source
	API       string `json:"api" enum:"anthropic openai-chat openai-responses gemini" doc:"The wire format."`
	BaseURL   string `json:"base_url" doc:"The server's address, as that vendor's own SDK takes it."`
	APIKeyEnv string `json:"api_key_env" doc:"The environment variable that holds the key. KEY_{scope.tenant} names one for each tenant."`
	Dialect   string `json:"dialect" enum:"generic openai mistral deepseek groq openrouter gemini" doc:"Whose rules an openai-chat server has, if that cannot be worked out."`
	settings

	keys *scopedVariable // if APIKeyEnv names one for each scope
}

type settings struct {
	MaxOutputTokens int           `json:"max_output_tokens" doc:"The most tokens in one reply."`
	Temperature     *float64      `json:"temperature" doc:"Sampling temperature."`
	TopP            *float64      `json:"top_p" doc:"Nucleus sampling, from 0 to 1."`
	Reasoning       string        `json:"reasoning" enum:"none minimal low medium high xhigh max" doc:"How hard the model thinks."`
	Cache           *bool         `json:"cache" doc:"false turns Claude's prompt caching off, through OpenRouter too."`
	Headers         headers       `json:"headers" doc:"Extra request headers. ${VAR} is read from the environment."`
	Body            object        `json:"body" doc:"Fields to lay over each request."`
	StallTimeout    time.Duration `json:"stall_timeout" doc:"How long the server may be silent."`
}

type modelSpec struct {
	source `short:"model"`
	Model  string `json:"model" doc:"PROVIDER/MODEL."`
	settings
}

type agentSpec struct {
	source
	Description string `json:"description" doc:"Tells other agents what this one is for."`
	Model       string `json:"model" doc:"PROVIDER/MODEL."`
	settings
	Fallbacks     []modelSpec             `json:"fallbacks" doc:"Models to try in order when the first keeps failing."`
	ContextWindow int                     `json:"context_window" doc:"The model's window in tokens."`
	Internal      bool                    `json:"internal" doc:"Only other agents and the team's workflows can start it, and it is not listed."`
	Aliases       []word                  `json:"aliases" doc:"Former names, which conversations, schedules and callers may go on using."`
	Instructions  string                  `json:"instructions" doc:"The system prompt."`
	Tools         []word                  `json:"tools" doc:"The tools that the agent gets."`
	Subagents     []word                  `json:"subagents" doc:"The agents that it may start."`
	OutputSchema  jsonSchema              `json:"output_schema" doc:"A JSON Schema that the final answer must match."`
	Dispatch      string                  `json:"dispatch" enum:"eager parallel sequential" doc:"When calls start."`
	Wake          *bool                   `json:"wake" doc:"false keeps finished tasks from starting a turn."`
	Reflect       bool                    `json:"reflect" doc:"Distil settled conversations into notes for later turns."`
	TaskQueue     string                  `json:"task_queue" doc:"Where the agent's model calls and tools run."`
	Limits        located[stretto.Limits] `json:"limits" doc:"Overrides of the deployment's limits."`
}

type policy struct {
	Effect               string         `json:"effect" enum:"read idempotent write" doc:"What the tool does to the world."`
	Parallel             *bool          `json:"parallel" doc:"Overlap with neighbouring writes that are also so marked."`
	Inline               *bool          `json:"inline" doc:"For a fast read: run it with its step, with no activity of its own."`
	OffloadAfter         *time.Duration `json:"offload_after" doc:"When a call moves to the background."`
	Timeout              *time.Duration `json:"timeout" doc:"Bounds a call's whole life."`
	Gate                 *bool          `json:"gate" doc:"Hold each call until the message has ended."`
	Approval             *bool          `json:"approval" doc:"Make each call wait for a decision."`
	ApprovalExpiry       *time.Duration `json:"approval_expiry" doc:"Deny a call that nobody has decided by then."`
	OffloadApprovalAfter *time.Duration `json:"offload_approval_after" doc:"When a wait for approval becomes a task, so that the turn can answer."`
	TaskQueue            string         `json:"task_queue" doc:"Where the tool runs."`
}

type toolSpec struct {
	source
	Description      string        `json:"description" doc:"Tells the model what the tool does."`
	Schema           jsonSchema    `json:"schema" doc:"The JSON Schema of the arguments, an object."`
	HTTP             string        `json:"http" doc:"A URL to POST the arguments to."`
	Command          []string      `json:"command" doc:"A program and its arguments. No shell reads it."`
	Activity         string        `json:"activity" doc:"A Temporal activity type."`
	Workflow         string        `json:"workflow" doc:"A Temporal workflow type."`
	External         bool          `json:"external" doc:"Wait for a client to post the result."`
	Headers          headers       `json:"headers" doc:"For http and web_search. ${VAR} is read from the environment."`
	Env              variables     `json:"env" doc:"For command and run_shell. ${VAR} is read from the environment."`
	Dir              string        `json:"dir" doc:"The working directory of a command or run_shell, or the folder of use_skill."`
	HeartbeatTimeout time.Duration `json:"heartbeat_timeout" doc:"For an activity that heartbeats."`
	Retry            *retrySpec    `json:"retry" doc:"For an activity that is a read or idempotent: try again after an error."`
	Root             string        `json:"root" doc:"The folder that a file tool is confined to. {scope.KEY} gives each scope its own."`
	Shell            []string      `json:"shell" doc:"For run_shell: the program and arguments that the command is appended to."`
	Allow            []word        `json:"allow" doc:"For fetch_url: hosts, addresses and CIDR ranges that may be fetched although they are not public."`
	AllowPrivate     bool          `json:"allow_private" doc:"For fetch_url: let every address be fetched."`
	searchSpec
	policy
}

type retrySpec struct {
	MaxAttempts     int           `json:"max_attempts" doc:"The most attempts, the first included. Without it, only the timeout bounds them."`
	InitialInterval time.Duration `json:"initial_interval" doc:"The first wait."`
	MaxInterval     time.Duration `json:"max_interval" doc:"The longest wait."`
	Backoff         float64       `json:"backoff" doc:"What each wait is multiplied by."`
	NonRetryable    []string      `json:"non_retryable" doc:"Types of application error that end the attempts."`
}

type mcpSpec struct {
	source
	Command        []string      `json:"command" doc:"A program to speak to over standard input and output."`
	Dir            string        `json:"dir" doc:"The command's working directory."`
	Env            variables     `json:"env" doc:"For command. ${VAR} is read from the environment."`
	URL            string        `json:"url" doc:"A streamable HTTP endpoint."`
	Headers        scopedHeaders `json:"headers" doc:"For url. ${VAR} and ${VAR_{scope.KEY}} are read from the environment, and {scope.KEY} from the scope."`
	OAuth          *oauthSpec    `json:"oauth" doc:"For url: get tokens with OAuth. {} suits a server that lets clients register."`
	Per            []string      `json:"per" doc:"Scope keys. Each combination of their values has its own connection and login."`
	MaxConnections int           `json:"max_connections" doc:"How many scopes' connections a worker keeps."`
	TrustHints     bool          `json:"trust_hints" doc:"Believe the server's read-only and idempotent annotations."`
	StartupWait    time.Duration `json:"startup_wait" doc:"How long the first step waits for the server's tools."`
	ConnectTimeout time.Duration `json:"connect_timeout" doc:"Bounds connecting and listing the tools."`
	policy
	Tools named[policy] `json:"tools" doc:"Policy for the tools whose names match each pattern."`
}

// The limits that hold for a whole worker, which an agent cannot set.
var workerLimits = []string{"drain_timeout", "dead_worker_timeout", "sweep_period", "idle_timeout", "handover_timeout"}

// The durations that may be "never", and what that stands for.
var never = map[string]time.Duration{"offload_after": stretto.Never, "approval_expiry": 0, "offload_approval_after": 0}
