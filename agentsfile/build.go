package agentsfile

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

// builder turns a decoded file into agents, checking what refers to what.
type builder struct {
	opts Options
	name string
	dir  string // the file's folder, absolute
	spec fileSpec

	file      File
	providers map[string]providerSpec
	tools     map[string]toolMaker
}

func (b *builder) build() (*File, error) {
	if len(b.spec.Agents) == 0 {
		return nil, faultf(b.spec.at("agents"), "there are no agents; add one, as in agents: {assistant: {model: %s/%s}}", vendors[0].name, vendors[0].model)
	}
	b.file = File{Limits: b.spec.Limits.value, servers: map[string]*server{}, keyless: map[string]error{}}
	if err := b.file.Limits.Validate(); err != nil {
		return nil, faultf(b.spec.Limits.at("dead_worker_timeout"), "%v", err)
	}
	for _, step := range []func() error{b.addProviders, b.addTools, b.addServers, b.addPrices, b.addQuotas, b.addWebhooks, b.addChannels} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, e := range b.spec.Agents {
		agent, err := b.agent(e.name, e.spec)
		if err != nil {
			return nil, err
		}
		b.file.Agents = append(b.file.Agents, agent)
	}
	return &b.file, nil
}

func (b *builder) agent(name string, spec agentSpec) (stretto.Agent, error) {
	a := stretto.Agent{
		Name: name, Internal: spec.Internal, Description: spec.Description, Instructions: spec.Instructions, ContextWindow: spec.ContextWindow,
		Output: json.RawMessage(spec.OutputSchema), Dispatch: stretto.Dispatch(spec.Dispatch),
		NoWake: spec.Wake != nil && !*spec.Wake, Reflect: spec.Reflect, TaskQueue: spec.TaskQueue, Limits: spec.Limits.value,
	}
	if slices.Contains(b.opts.Agents, name) {
		return a, faultf(spec.key, "agent %s is also defined in Go", quote(name))
	}
	for _, limit := range workerLimits {
		if key := spec.Limits.find(limit); key != nil {
			return a, faultf(key, "%s holds for a whole worker; move it to the limits at the top level", limit)
		}
	}
	if err := cmp.Or(b.giveModels(&a, spec), b.giveTools(&a, spec), b.giveSubagents(&a, spec), b.giveAliases(&a, spec)); err != nil {
		return a, err
	}
	if err := a.Validate(); err != nil {
		return a, faultf(spec.key, "%v", err)
	}
	return a, nil
}

func (b *builder) giveTools(a *stretto.Agent, spec agentSpec) error {
	if err := distinct(spec.Tools); err != nil {
		return err
	}
	var servers []string
	patterns := map[string][]string{}
	for _, w := range spec.Tools {
		name, pattern, _ := strings.Cut(w.value, ".")
		switch maker, s := b.tools[w.value], b.file.servers[name]; {
		case maker != nil:
			a.Tools = append(a.Tools, maker(a.Limits.Or(b.file.Limits).MaxResultBytes))
		case s != nil && pattern != "":
			if err := s.expect(pattern, w.node); err != nil {
				return err
			}
			if patterns[name] == nil {
				servers = append(servers, name)
			}
			patterns[name] = append(patterns[name], pattern)
		case w.value == webSearchName:
			return faultf(w.node, "web_search needs an engine, as in tools: {web_search: {engine: brave}}")
		default:
			valid := b.toolNames()
			for _, name := range b.spec.MCP.names() {
				valid = append(valid, name+"."+cmp.Or(pattern, "*"))
			}
			return faultf(w.node, "%s", unknown("tool", w.value, valid))
		}
	}
	for _, name := range servers {
		a.Toolsets = append(a.Toolsets, b.file.servers[name].Select(patterns[name]...))
	}
	return nil
}

func (b *builder) giveSubagents(a *stretto.Agent, spec agentSpec) error {
	valid := append(b.spec.Agents.names(), b.opts.Agents...)
	for _, w := range spec.Subagents {
		if !slices.Contains(valid, w.value) {
			return faultf(w.node, "%s", unknown("agent", w.value, valid))
		}
		a.Subagents = append(a.Subagents, w.value)
	}
	return distinct(spec.Subagents)
}

func (b *builder) giveAliases(a *stretto.Agent, spec agentSpec) error {
	taken := append(b.spec.Agents.names(), b.opts.Agents...)
	for _, earlier := range b.file.Agents {
		taken = append(taken, earlier.Aliases...)
	}
	for _, w := range spec.Aliases {
		if slices.Contains(taken, w.value) {
			return faultf(w.node, "the alias %s already names an agent", quote(w.value))
		}
		a.Aliases = append(a.Aliases, w.value)
	}
	return distinct(spec.Aliases)
}

func distinct(words []word) error {
	seen := map[string]bool{}
	for _, w := range words {
		if seen[w.value] {
			return faultf(w.node, "%s is listed twice", quote(w.value))
		}
		seen[w.value] = true
	}
	return nil
}

// path resolves a path in the file against the file's folder. If none is
// given, it returns fallback.
func (b *builder) path(given, fallback string) string {
	switch {
	case given == "":
		return fallback
	case filepath.IsAbs(given):
		return given
	}
	return filepath.Join(b.dir, given)
}
