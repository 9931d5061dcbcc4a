package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxTools        = 10_000
	maxInstructions = 16 << 10
)

// listed is a tool with the name that its server knows it by.
type listed struct {
	stretto.Tool
	remote string
	// instructions are the server's, to be added to one tool's description.
	instructions string
}

// list fetches every page of the server's tools. They are ordered by name, which
// keeps the vendor's prompt cache warm however the server orders them.
func (p *peer) list(ctx context.Context, c *connection) ([]listed, error) {
	remotes, err := c.list(ctx)
	if err != nil {
		return nil, err
	}
	s, secrets := p.server, secret.From(p.life).Values()
	instructions := strings.TrimSpace(c.session.InitializeResult().Instructions)
	if instructions != "" {
		instructions = fmt.Sprintf("\n\nThe server of all the %s_* tools gives these instructions for them:\n%s",
			s.opts.Name, text.Clip(secrets.Blank(instructions), maxInstructions))
	}
	tools := []listed{}
	for _, remote := range remotes {
		remote.Description = secrets.Blank(remote.Description)
		tool, err := s.adapt(remote)
		if err != nil {
			p.warn("Leaving out a tool of the MCP server", err)
			continue
		}
		tools = append(tools, listed{tool, remote.Name, instructions})
	}
	slices.SortFunc(tools, func(a, b listed) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.remote, b.remote)) })
	return slices.CompactFunc(tools, func(a, b listed) bool { return a.Name == b.Name }), nil
}

type remoteTool struct {
	Name, Title, Description string
	InputSchema              json.RawMessage
	Annotations              *struct{ ReadOnlyHint, IdempotentHint bool }
	Execution                struct{ TaskSupport string }
}

func (c *connection) list(ctx context.Context) (tools []remoteTool, _ error) {
	pages := map[string]json.RawMessage{}
	for cursor := ""; pages[cursor] == nil; {
		d := &delivery{read: true}
		read, err := c.session.ListTools(context.WithValue(ctx, deliveryKey{}, d), &sdk.ListToolsParams{Cursor: cursor})
		if raw := d.result.Load(); raw != nil {
			pages[cursor] = *raw
		} else if pages[cursor] = c.pages[cursor]; err != nil || pages[cursor] == nil { // the SDK does not ask again for a page that is fresh
			return nil, cmp.Or(err, errNoResult)
		}
		var page struct {
			Tools      []remoteTool
			NextCursor string
		}
		// A field of the wrong type is left empty, and the rest is read.
		if err := json.Unmarshal(pages[cursor], &page); err != nil && page.Tools == nil {
			return nil, fmt.Errorf("its list of tools cannot be read: %w", err)
		}
		if read != nil { // the SDK leaves out a tool whose arguments cannot go in the headers that it names
			kept := map[string]bool{}
			for _, t := range read.Tools {
				kept[t.Name] = true
			}
			page.Tools = slices.DeleteFunc(page.Tools, func(t remoteTool) bool { return !kept[t.Name] })
		}
		if tools, cursor = append(tools, page.Tools...), page.NextCursor; max(len(tools), len(pages)) > maxTools {
			return nil, fmt.Errorf("it lists more than %d tools", maxTools)
		}
	}
	c.pages = pages
	return tools, nil
}

func (s *Server) adapt(remote remoteTool) (stretto.Tool, error) {
	switch {
	case remote.Name == "":
		return stretto.Tool{}, errors.New("it has no name")
	case remote.Execution.TaskSupport == "required":
		return stretto.Tool{}, fmt.Errorf("tool %q runs only as an MCP task, which Stretto does not support", remote.Name)
	}
	tool := stretto.Tool{Name: s.modelName(remote.Name), Description: cmp.Or(remote.Description, remote.Title), Schema: schema.Mend(remote.InputSchema)}
	tool.Effect = stretto.Write
	if hints := remote.Annotations; s.opts.TrustHints && hints != nil {
		if hints.ReadOnlyHint {
			tool.Effect = stretto.Read
		} else if hints.IdempotentHint {
			tool.Effect = stretto.Idempotent
		}
	}
	if s.opts.Policy != nil {
		s.opts.Policy(remote.Name, &tool.ToolOptions)
	}
	read := tool.Effect == stretto.Read
	tool.Run = func(ctx context.Context, arguments json.RawMessage) (stretto.Result, error) {
		return s.call(ctx, remote.Name, arguments, read)
	}
	return tool, tool.Validate()
}

const maxName = 64

var (
	serverName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,31}$`)
	illegal    = regexp.MustCompile(`[^a-zA-Z0-9_-]`)
)

// modelName returns a name that every vendor accepts. It does not depend on the
// server's other tools, so a recorded call means the same tool after the list
// has changed, and on every worker.
func (s *Server) modelName(remote string) string {
	name := s.opts.Name + "_" + remote
	if len(name) <= maxName && !illegal.MatchString(name) && !matchAny(s.opts.Taken, name) && !isReserved(name) {
		return name
	}
	sum := sha256.Sum256([]byte(s.opts.Name + "." + remote))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return text.Head(illegal.ReplaceAllString(name, "_"), maxName-len(suffix)) + suffix
}

// isReserved reports whether name is one of Stretto's own tools, by asking
// whether an agent could have a tool of that name.
func isReserved(name string) bool {
	agent := stretto.Agent{Name: "a", Model: struct{ stretto.Model }{}, Tools: []stretto.Tool{{Name: name, External: true}}}
	return agent.Validate() != nil
}

// Match reports whether a tool's name matches pattern, in which * stands for
// any text, ? for one character and [a-z] for one of a class.
func Match(pattern, name string) bool {
	// A slash in a tool's name is an ordinary character.
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return ok || pattern == name
}

func matchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}
