package host

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretto/stretto"
)

// A toolset that takes longer is left out of the step.
const toolsetTimeout = 30 * time.Second

// Tools lists an agent's tools and its toolsets', and reports whether all of those answered.
func (h *Host) Tools(ctx context.Context, agent *stretto.Agent) (tools []stretto.Tool, complete bool) {
	tools, complete = slices.Clip(agent.Tools), true
	lists, errs := make([][]stretto.Tool, len(agent.Toolsets)), make([]error, len(agent.Toolsets))
	var wg sync.WaitGroup
	for i, set := range agent.Toolsets {
		wg.Go(func() { // so that hung servers do not add up
			ctx, cancel := context.WithTimeout(ctx, toolsetTimeout)
			defer cancel()
			lists[i], _, errs[i] = Bounded(ctx, h, "a toolset", set.Tools)
		})
	}
	wg.Wait()
	for i, found := range lists {
		if errs[i] != nil {
			complete = false
			h.Warn("A toolset is unavailable", errs[i], "agent", agent.Name)
		}
		for _, t := range found {
			if err := t.Validate(); err != nil {
				h.Warn("Leaving out a toolset's tool", err, "agent", agent.Name)
			} else {
				tools = append(tools, t)
			}
		}
	}
	return tools, complete
}

// Tool returns the definition of a recorded call's tool.
func (h *Host) Tool(ctx context.Context, agent *stretto.Agent, name string) (stretto.Tool, error) {
	named := func(t stretto.Tool) bool { return t.Name == name }
	tools := agent.Tools
	if !slices.ContainsFunc(tools, named) {
		tools, _ = h.Tools(ctx, agent)
	}
	if i := slices.IndexFunc(tools, named); i >= 0 {
		return tools[i], nil
	}
	return stretto.Tool{}, fmt.Errorf("%w tool %q of agent %q", ErrLacking, name, agent.Name)
}
