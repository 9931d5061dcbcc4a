package crew

import (
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
	st "github.com/stretto/stretto/strettotest"
)

// Leads are the top-level agents, one for each adapter.
var Leads = []string{st.Anthropic, st.OpenAIChat, st.OpenAIResponses, st.Gemini}

// The subagents. A scout only reads, so it starts at its seal.
const (
	Scout   = "scout"
	Builder = "builder"
)

// TeamQueue is where the tools team_put and team_write run, as activities of those names.
const TeamQueue = "team"

// agents have their names as instructions, so that a script can tell them apart.
func agents(url string, l Ledger) []stretto.Agent {
	const slow = 50 * time.Millisecond
	team := func(name string, effect stretto.Effect) stretto.Tool {
		return stretto.ActivityTool[Work](name, "Records itself in a ledger.", name,
			stretto.ToolOptions{Effect: effect, TaskQueue: TeamQueue, HeartbeatTimeout: 3 * time.Second})
	}
	reads := []stretto.Tool{
		l.tool("read", stretto.ToolOptions{Effect: stretto.Read}),
		l.tool("slow_read", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: slow}),
	}
	tools := append([]stretto.Tool{
		l.tool("put", stretto.ToolOptions{Effect: stretto.Idempotent}),
		l.tool("slow_put", stretto.ToolOptions{Effect: stretto.Idempotent, OffloadAfter: slow}),
		l.tool("write", stretto.ToolOptions{Effect: stretto.Write}),
		l.tool("slow_write", stretto.ToolOptions{Effect: stretto.Write, OffloadAfter: slow}),
		l.tool("guarded_write", stretto.ToolOptions{Effect: stretto.Write, Approval: stretto.Always}),
		team("team_put", stretto.Idempotent), team("team_write", stretto.Write),
	}, reads...)
	models := []stretto.Model{
		anthropic.New("scripted", anthropic.Options{BaseURL: url, Provider: "test"}),
		openai.NewChat("scripted", openai.Options{BaseURL: url + "/v1", Provider: "test"}),
		openai.NewResponses("scripted", openai.Options{BaseURL: url + "/v1", Provider: "test"}),
		gemini.New("scripted", gemini.Options{BaseURL: url, Provider: "test"}),
	}
	var all []stretto.Agent
	for i, name := range Leads {
		all = append(all, stretto.Agent{Name: name, Instructions: name, Model: models[i], Tools: tools, Subagents: []string{Scout, Builder}})
	}
	return append(all,
		stretto.Agent{Name: Scout, Instructions: Scout, Model: models[0], Tools: reads},
		stretto.Agent{Name: Builder, Instructions: Builder, Model: models[1], Tools: tools, Subagents: []string{Scout}})
}

// IsWrite reports whether a tool must never run twice.
func IsWrite(tool string) bool { return strings.HasSuffix(tool, "write") }
