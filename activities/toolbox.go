package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
)

// A toolset that takes longer is left out of the step.
const toolsetTimeout = 30 * time.Second

// toolbox is the tools that an agent has at one step.
type toolbox struct {
	byName map[string]stretto.Tool
	specs  []stretto.ToolSpec
	// readOnly holds the subagents that can reach nothing but reads.
	readOnly map[string]bool
}

func (b *toolbox) add(t stretto.Tool) {
	if _, taken := b.byName[t.Name]; taken {
		return
	}
	b.byName[t.Name] = t
	spec := stretto.ToolSpec{Name: t.Name, Description: t.Description, Schema: t.Schema}
	if len(spec.Schema) == 0 {
		spec.Schema = json.RawMessage(schema.AnyObject)
	}
	b.specs = append(b.specs, spec)
}

func (b *toolbox) names() (names []string) {
	for _, spec := range b.specs {
		names = append(names, spec.Name)
	}
	return names
}

func (a *Activities) toolbox(ctx context.Context, agent *stretto.Agent) toolbox {
	b := toolbox{byName: map[string]stretto.Tool{}, readOnly: map[string]bool{}}
	own, _ := a.ownTools(ctx, agent)
	for _, t := range own {
		b.add(t)
	}
	offloads := slices.ContainsFunc(own, func(t stretto.Tool) bool { return threshold(t, agent.Limits) > 0 })
	delegates := len(agent.Subagents) > 0
	for _, t := range taskTools {
		switch {
		case t.needs == needsSubagents && delegates:
			b.add(a.withSubagents(t.Tool, agent))
		case t.needs == needsTasks && (delegates || offloads), t.needs == needsResults && (delegates || len(own) > 0):
			b.add(t.Tool)
		}
	}
	for _, name := range agent.Subagents {
		b.readOnly[name] = a.onlyReads(ctx, name, map[string]bool{})
	}
	return b
}

// ownTools lists an agent's tools and its toolsets', and reports whether all of those answered.
func (a *Activities) ownTools(ctx context.Context, agent *stretto.Agent) (tools []stretto.Tool, complete bool) {
	tools, complete = slices.Clip(agent.Tools), true
	lists, errs := make([][]stretto.Tool, len(agent.Toolsets)), make([]error, len(agent.Toolsets))
	var wg sync.WaitGroup
	for i, set := range agent.Toolsets {
		wg.Go(func() { // so that hung servers do not add up
			ctx, cancel := context.WithTimeout(ctx, toolsetTimeout)
			defer cancel()
			lists[i], _, errs[i] = bounded(ctx, a, "a toolset", set.Tools)
		})
	}
	wg.Wait()
	for i, found := range lists {
		if errs[i] != nil {
			complete = false
			a.warn("A toolset is unavailable", errs[i], "agent", agent.Name)
		}
		for _, t := range found {
			if err := t.Validate(); err != nil {
				a.warn("Leaving out a toolset's tool", err, "agent", agent.Name)
			} else if findTaskTool(t.Name) == nil {
				tools = append(tools, t)
			}
		}
	}
	return tools, complete
}

// findTool returns the definition of a recorded call's tool.
func (a *Activities) findTool(ctx context.Context, agent *stretto.Agent, name string) (stretto.Tool, bool) {
	if t := findTaskTool(name); t != nil {
		return t.Tool, true
	}
	named := func(t stretto.Tool) bool { return t.Name == name }
	tools := agent.Tools
	if !slices.ContainsFunc(tools, named) {
		tools, _ = a.ownTools(ctx, agent)
	}
	if i := slices.IndexFunc(tools, named); i >= 0 {
		return tools[i], true
	}
	return stretto.Tool{}, false
}

func (a *Activities) onlyReads(ctx context.Context, name string, seen map[string]bool) bool {
	agent := a.agents[name]
	if agent == nil || seen[name] {
		return agent != nil
	}
	seen[name] = true
	tools, complete := a.ownTools(ctx, agent)
	return complete && !slices.ContainsFunc(tools, func(t stretto.Tool) bool { return t.Effect != stretto.Read }) &&
		!slices.ContainsFunc(agent.Subagents, func(sub string) bool { return !a.onlyReads(ctx, sub, seen) })
}

// threshold is when a tool's calls move to the background, or zero for never.
func threshold(t stretto.Tool, limits stretto.Limits) time.Duration {
	if t.External || t.OffloadAfter == stretto.Never || limits.OffloadAfter == stretto.Never {
		return 0
	}
	return cmp.Or(t.OffloadAfter, limits.OffloadAfter)
}
