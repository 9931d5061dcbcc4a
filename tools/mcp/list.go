package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

const maxTools = 10_000

// listed is a tool with the name that its server knows it by.
type listed struct {
	stretto.Tool
	remote string
}

// list fetches every page of the server's tools. They are ordered by name, which
// keeps the vendor's prompt cache warm however the server orders them.
func (s *Server) list(ctx context.Context, c *connection) ([]listed, error) {
	tools, seen := []listed{}, 0
	for remote, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if seen++; seen > maxTools {
			return nil, fmt.Errorf("it lists more than %d tools", maxTools)
		}
		tool, err := s.adapt(remote)
		if err != nil {
			s.warn("Leaving out a tool of the MCP server", err)
			continue
		}
		tools = append(tools, listed{tool, remote.Name})
	}
	slices.SortFunc(tools, func(a, b listed) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.remote, b.remote)) })
	return slices.CompactFunc(tools, func(a, b listed) bool { return a.Name == b.Name }), nil
}

func (s *Server) adapt(remote *sdk.Tool) (stretto.Tool, error) {
	if remote == nil {
		return stretto.Tool{}, errors.New("it is null")
	}
	tool := stretto.Tool{Name: s.modelName(remote.Name), Description: cmp.Or(remote.Description, remote.Title)}
	if schema, ok := remote.InputSchema.(map[string]any); ok && len(schema) > 0 {
		schema = maps.Clone(schema)
		if schema["type"] == nil {
			schema["type"] = "object"
		}
		tool.Schema, _ = json.Marshal(schema) // it came from JSON
	}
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
