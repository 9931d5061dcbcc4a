package agentsfile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os/exec"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/tools/mcp"
)

// server is an MCP server, and the patterns that the file expects its tools to match.
type server struct {
	*mcp.Server
	name     string
	expected []word
}

func (b *builder) addServers() error {
	maxResult := 0 // agents share a server, so it must allow what any of them does
	for _, e := range b.spec.Agents {
		maxResult = max(maxResult, e.spec.Limits.value.Or(b.file.Limits).Or(stretto.DefaultLimits()).MaxResultBytes)
	}
	for _, e := range b.spec.MCP {
		spec := e.spec
		if err := b.checkServer(spec); err != nil {
			return err
		}
		taken := b.toolNames()
		for _, other := range b.spec.MCP.names() {
			if strings.HasPrefix(other, e.name+"_") {
				taken = append(taken, other+"_*")
			}
		}
		oauth, err := spec.OAuth.options()
		if err != nil {
			return err
		}
		opts := mcp.Options{
			Name: e.name, Command: b.command(spec.Command), Dir: b.path(spec.Dir, b.dir), Env: spec.Env, URL: spec.URL, Headers: spec.Headers.shared,
			OAuth: oauth, Per: slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.Per, spec.Headers.keys)))), MaxConnections: spec.MaxConnections,
			TrustHints: spec.TrustHints, Policy: spec.applyTo, Taken: taken,
			StartupWait: spec.StartupWait, ConnectTimeout: spec.ConnectTimeout, MaxResultBytes: maxResult,
		}
		if len(spec.Headers.each) > 0 {
			opts.HeadersFor = spec.Headers.fill
		}
		remote, err := mcp.New(opts)
		if err != nil {
			return faultf(cmp.Or(spec.find("oauth"), e.key), "%v", err)
		}
		s := &server{Server: remote, name: e.name}
		for _, t := range spec.Tools {
			if err := s.expect(t.name, t.key); err != nil {
				return err
			}
		}
		b.file.servers[e.name] = s
		b.file.checks = append(b.file.checks, func(ctx context.Context) error {
			scope := stretto.CallerFrom(ctx).Scope
			if !slices.ContainsFunc(opts.Per, func(key string) bool { return scope[key] == "" }) {
				return s.check(ctx, b.name, e.key)
			}
			if err := b.checkUnconnected(ctx, e.name, spec); err != nil {
				return locate(b.name, faultf(e.key, "%v", err))
			}
			return nil
		})
	}
	return nil
}

// checkUnconnected is all that can be known of a server without a scope to connect for.
func (b *builder) checkUnconnected(ctx context.Context, name string, spec mcpSpec) error {
	if spec.URL == "" {
		_, err := exec.LookPath(b.command(spec.Command)[0])
		return err
	}
	u, _ := url.Parse(spec.URL) // it has been checked
	return reachable(ctx, "MCP server "+quote(name), u)
}

func (b *builder) checkServer(spec mcpSpec) error {
	command, url := spec.find("command"), spec.find("url")
	if (command == nil) == (url == nil) {
		return faultf(spec.key, "MCP server %s needs either a command or a url", quote(spec.key.Value))
	}
	if command != nil {
		if key := cmp.Or(spec.find("headers"), spec.find("oauth")); key != nil {
			return faultf(key, "%s is for a server with a url; a command takes env", key.Value)
		}
		return needProgram(command, spec.Command)
	}
	if key := spec.find("oauth"); key != nil && slices.ContainsFunc(slices.Collect(maps.Keys(spec.Headers.each)), func(name string) bool { return strings.EqualFold(name, "Authorization") }) {
		return faultf(key, "give a server either oauth or an Authorization header")
	}
	if key := cmp.Or(spec.find("env"), spec.find("dir")); key != nil {
		return faultf(key, "%s is for a server with a command; a url takes headers", key.Value)
	}
	_, err := parseURL(url, spec.URL)
	return err
}

// applyTo applies the server's policy, then those of the patterns that match
// the tool in the file's order, and last the one under the tool's own name.
func (spec mcpSpec) applyTo(tool string, opts *stretto.ToolOptions) {
	spec.apply(opts)
	for _, t := range spec.Tools {
		if mcp.Match(t.name, tool) {
			t.spec.apply(opts)
		}
	}
	exact, _ := spec.Tools.get(tool)
	exact.apply(opts)
}

func (s *server) expect(pattern string, at *yaml.Node) error {
	if _, err := path.Match(pattern, ""); err != nil {
		return faultf(at, "%s is not a valid pattern", quote(pattern))
	}
	s.expected = append(s.expected, word{source{node: at}, pattern})
	return nil
}

// check connects, and reports each name or pattern that none of the tools has:
// a misspelt one would silently withhold a tool, or an approval.
func (s *server) check(ctx context.Context, file string, key *yaml.Node) error {
	tools, err := s.Check(ctx)
	if err != nil {
		return locate(file, faultf(key, "%v", err))
	}
	var faults []error
	for _, w := range s.expected {
		if !slices.ContainsFunc(tools, func(tool string) bool { return mcp.Match(w.value, tool) }) {
			faults = append(faults, locate(file, faultf(w.node, "MCP server %q: %s", s.name, unknown("tool", w.value, tools))))
		}
	}
	return errors.Join(faults...)
}
