package modelstep

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/tasktools"
)

// toolbox is the tools that an agent has at one step.
type toolbox struct {
	byName map[string]stretto.Tool
	specs  []stretto.ToolSpec
	own    []stretto.Tool // all but Stretto's
	inline bool           // any is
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

func (s *Stepper) toolbox(ctx context.Context, agent *stretto.Agent, brought []stretto.ToolSpec) toolbox {
	b := toolbox{byName: map[string]stretto.Tool{}, readOnly: map[string]bool{}}
	own, _ := s.Tools(ctx, agent)
	own = slices.DeleteFunc(slices.Concat(own, host.External(brought)), func(t stretto.Tool) bool { return tasktools.Find(t.Name) != nil })
	b.own, b.inline = own, slices.ContainsFunc(own, func(t stretto.Tool) bool { return t.Inline })
	offloads := slices.ContainsFunc(own, func(t stretto.Tool) bool { return threshold(t, agent.Limits) > 0 || t.OffloadApprovalAfter > 0 })
	for _, t := range append(own, tasktools.Offered(s.Host, agent, len(own) > 0, offloads)...) {
		b.add(t)
	}
	for _, name := range agent.Subagents {
		b.readOnly[name] = s.onlyReads(ctx, name, map[string]bool{})
	}
	return b
}

func (s *Stepper) onlyReads(ctx context.Context, name string, seen map[string]bool) bool {
	agent, _ := s.Agent(name)
	if agent == nil || seen[name] {
		return agent != nil
	}
	seen[name] = true
	tools, complete := s.Tools(ctx, agent)
	return complete && !slices.ContainsFunc(tools, func(t stretto.Tool) bool { return t.Effect != stretto.Read }) &&
		!slices.ContainsFunc(agent.Subagents, func(sub string) bool { return !s.onlyReads(ctx, sub, seen) })
}

// threshold is when a tool's calls move to the background, or zero for never.
func threshold(t stretto.Tool, limits stretto.Limits) time.Duration {
	if t.External || t.OffloadAfter == stretto.Never || limits.OffloadAfter == stretto.Never {
		return 0
	}
	return cmp.Or(t.OffloadAfter, limits.OffloadAfter)
}
