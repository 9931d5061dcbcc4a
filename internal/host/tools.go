package host

import (
	"context"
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

// External makes tools of those that a message has brought.
func External(specs []stretto.ToolSpec) (tools []stretto.Tool) {
	for _, t := range specs {
		tools = append(tools, stretto.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema, External: true})
	}
	return tools
}
