package agentsfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/scoped"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/tools"
)

// toolMaker makes a tool for an agent with the given max_result_bytes.
type toolMaker func(maxResult int) stretto.Tool

// toolKind is a way to make a tool, and the keys that it takes besides
// description and those of policy.
type toolKind struct {
	keys string
	make func(b *builder, name string, s toolSpec, maxResult int) stretto.Tool
}

// The kinds of new tool, by the key that selects each.
var toolKinds = map[string]toolKind{
	"http": {"http schema headers", func(_ *builder, name string, s toolSpec, maxResult int) stretto.Tool {
		return tools.HTTP(name, "", tools.HTTPOptions{URL: s.HTTP, Headers: s.Headers, MaxResultBytes: maxResult, ToolOptions: s.options()})
	}},
	"command": {"command schema env dir", func(b *builder, name string, s toolSpec, maxResult int) stretto.Tool {
		return tools.Command(name, "", tools.CommandOptions{
			Command: b.command(s.Command), Dir: b.path(s.Dir, b.dir), Env: s.Env, MaxResultBytes: maxResult, ToolOptions: s.options(),
		})
	}},
	"activity": {"activity schema heartbeat_timeout retry", temporalTool},
	"workflow": {"workflow schema", temporalTool},
	"external": {"schema", temporalTool},
}

func temporalTool(_ *builder, name string, s toolSpec, _ int) stretto.Tool {
	t := stretto.Tool{Name: name, Activity: s.Activity, Workflow: s.Workflow, External: s.External}
	t.HeartbeatTimeout, t.Retry = s.HeartbeatTimeout, (*stretto.RetryPolicy)(s.Retry)
	return t
}

var builtInTools = map[string]toolKind{
	"read_file":      fileTool(tools.ReadFile),
	"list_directory": fileTool(tools.ListDirectory),
	"search_text":    fileTool(tools.SearchText),
	"write_file":     fileTool(tools.WriteFile),
	"edit_file":      fileTool(tools.EditFile),
	"run_shell": {"shell env dir", func(b *builder, _ string, s toolSpec, maxResult int) stretto.Tool {
		return tools.RunShell(tools.ShellOptions{Shell: b.command(s.Shell), Dir: b.path(s.Dir, b.opts.Root), Env: s.Env, MaxResultBytes: maxResult})
	}},
	"fetch_url": {"allow allow_private", func(_ *builder, _ string, s toolSpec, maxResult int) stretto.Tool {
		opts := tools.FetchOptions{AllowPrivate: s.AllowPrivate, MaxResultBytes: maxResult}
		for _, w := range s.Allow {
			opts.Allow = append(opts.Allow, w.value)
		}
		return tools.FetchURL(opts)
	}},
	"use_skill": {"dir", func(b *builder, _ string, s toolSpec, _ int) stretto.Tool {
		return tools.UseSkill(b.path(s.Dir, filepath.Join(b.dir, "skills")))
	}},
}

func fileTool(constructor func(root string) stretto.Tool) toolKind {
	return toolKind{"root", func(b *builder, _ string, s toolSpec, _ int) stretto.Tool {
		return constructor(b.path(s.Root, b.opts.Root))
	}}
}

func (b *builder) addTools() error {
	existing := maps.Clone(builtInTools)
	for _, t := range b.opts.Tools {
		existing[t.Name] = toolKind{make: func(*builder, string, toolSpec, int) stretto.Tool { return t }}
	}
	b.tools = map[string]toolMaker{}
	for name, kind := range existing {
		b.tools[name] = b.maker(name, kind, toolSpec{})
	}
	if _, inGo := existing[webSearchName]; !inGo {
		existing[webSearchName] = webSearch
	}
	for _, e := range b.spec.Tools {
		kind, err := b.kindOf(e.name, e.spec, existing)
		if err != nil {
			return err
		}
		if err := b.checkTool(e.name, kind, e.spec); err != nil {
			return err
		}
		b.tools[e.name] = b.maker(e.name, kind, e.spec)
		if err := b.tools[e.name](0).Validate(); err != nil {
			return faultf(e.key, "%v", err)
		}
	}
	return nil
}

func (b *builder) toolNames() []string { return slices.Sorted(maps.Keys(b.tools)) }

func (b *builder) maker(name string, kind toolKind, s toolSpec) toolMaker {
	return func(maxResult int) stretto.Tool {
		t := kind.make(b, name, s, maxResult)
		t.Description = cmp.Or(s.Description, t.Description)
		if s.Schema != nil {
			t.Schema = json.RawMessage(s.Schema)
		}
		s.apply(&t.ToolOptions)
		return t
	}
}

// kindOf returns the kind that s selects, or else the existing tool that it changes.
func (b *builder) kindOf(name string, s toolSpec, existing map[string]toolKind) (toolKind, error) {
	var chosen []*yaml.Node
	for key := range pairs(s.node) {
		if _, ok := toolKinds[key.Value]; ok && (key.Value != "external" || s.External) {
			chosen = append(chosen, key)
		}
	}
	kind, exists := existing[name]
	switch {
	case len(chosen) > 1:
		return kind, faultf(chosen[1], "tool %s has both %s and %s; keep one", quote(name), chosen[0].Value, chosen[1].Value)
	case len(chosen) == 0 && exists:
		return kind, nil
	case len(chosen) == 0:
		var hint string
		if meant := text.Meant(name, slices.Sorted(maps.Keys(existing))); meant != "" {
			hint = "; or did you mean to change " + quote(meant) + "?"
		}
		return kind, faultf(s.key, "tool %s needs one of http, command, activity, workflow or external%s", quote(name), hint)
	case slices.ContainsFunc(b.opts.Tools, func(t stretto.Tool) bool { return t.Name == name }):
		return kind, faultf(chosen[0], "tool %s is also defined in Go; the file can only change its description and policy", quote(name))
	case chosen[0].Value == "activity" && s.Activity == "", chosen[0].Value == "workflow" && s.Workflow == "":
		return kind, faultf(chosen[0], "%s needs the name of a type", chosen[0].Value)
	}
	return toolKinds[chosen[0].Value], nil
}

func (b *builder) checkTool(name string, kind toolKind, s toolSpec) error {
	allowed := strings.Fields(kind.keys + " description external")
	for _, f := range fieldsOf(reflect.TypeFor[policy]()) {
		allowed = append(allowed, f.name)
	}
	for key := range pairs(s.node) {
		if !slices.Contains(allowed, key.Value) {
			return faultf(key, "%s does not apply to tool %s", key.Value, quote(name))
		}
	}
	if key := s.find("http"); key != nil {
		if _, err := parseURL(key, s.HTTP); err != nil {
			return err
		}
	}
	for _, w := range s.Allow {
		_, notRange := netip.ParsePrefix(w.value)
		_, notAddress := netip.ParseAddr(w.value)
		if notRange != nil && notAddress != nil && strings.ContainsAny(w.value, "/:* ") {
			return faultf(w.node, "%s is not a host name, an address or a CIDR range", quote(w.value))
		}
	}
	shared, _, err := scoped.SplitPath(s.Root)
	if err != nil {
		return faultf(s.find("root"), "root: %v", err)
	}
	if keys, _ := scoped.Keys(s.Dir); len(keys) > 0 {
		return faultf(s.find("dir"), "dir is the same for every scope; only a file tool's root takes {scope.KEY}")
	}
	b.checkFolder(s.find("root"), shared)
	b.checkFolder(s.find("dir"), s.Dir)
	return cmp.Or(b.checkSearch(kind, s), b.checkCommand(s.find("command"), s.Command), b.checkCommand(s.find("shell"), s.Shell))
}

// command resolves a program that is given as a path. A bare name is left for PATH.
func (b *builder) command(argv []string) []string {
	if len(argv) == 0 || filepath.Base(argv[0]) == argv[0] {
		return argv
	}
	return append([]string{b.path(argv[0], "")}, argv[1:]...)
}

// parseURL does not repeat a bad URL, which may have a credential in it.
func parseURL(key *yaml.Node, raw string) (*url.URL, error) {
	if strings.Contains(raw, "${") {
		return nil, faultf(key, "${…} is only replaced in headers and env, not in %s", key.Value)
	}
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, faultf(key, "%s must be a URL that starts with http:// or https://", key.Value)
	}
	return u, nil
}

func (p policy) options() (opts stretto.ToolOptions) {
	p.apply(&opts)
	return opts
}

// apply changes the options that the file mentions, and no others.
func (p policy) apply(o *stretto.ToolOptions) {
	o.Effect = cmp.Or(stretto.Effect(p.Effect), o.Effect)
	o.TaskQueue = cmp.Or(p.TaskQueue, o.TaskQueue)
	o.Parallel = *cmp.Or(p.Parallel, &o.Parallel)
	o.Inline = *cmp.Or(p.Inline, &o.Inline)
	o.OffloadAfter = *cmp.Or(p.OffloadAfter, &o.OffloadAfter)
	o.Timeout = *cmp.Or(p.Timeout, &o.Timeout)
	o.ApprovalExpiry = *cmp.Or(p.ApprovalExpiry, &o.ApprovalExpiry)
	o.OffloadApprovalAfter = *cmp.Or(p.OffloadApprovalAfter, &o.OffloadApprovalAfter)
	o.Gate = predicate(p.Gate, o.Gate)
	o.Approval = predicate(p.Approval, o.Approval)
}

func predicate(given *bool, otherwise stretto.Predicate) stretto.Predicate {
	switch {
	case given == nil:
		return otherwise
	case *given:
		return stretto.Always
	}
	return nil
}
