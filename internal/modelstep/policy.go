package modelstep

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/tasktools"
	"github.com/stretto/stretto/internal/text"
)

// policy turns a sealed call into the data that the workflow acts on, and
// returns its gate if it has one.
func (m *attempt) policy(ctx context.Context, n int, part *stretto.Part) (p engine.Piece, gate func(context.Context) bool) {
	if len(part.Arguments) == 0 {
		part.Arguments = json.RawMessage(`{}`)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(part.Arguments), []byte("{")) || !json.Valid(part.Arguments) {
		part.Text, part.Arguments = text.Clip(string(part.Arguments), host.MaxErrorText), json.RawMessage(`{}`)
	}
	limits := m.agent.Limits
	p.Policy = protocol.Call{
		Call: order.Call{Class: order.Read}, N: n, Summary: summary(m.agent.Name, *part, secret.From(ctx).Values()), Timeout: limits.Timeout, Queue: m.agent.TaskQueue,
	}
	eager := m.agent.Dispatch != stretto.Parallel && m.agent.Dispatch != stretto.Sequential
	p.Policy.Held = !eager
	tool, known := m.tools.byName[part.Tool]
	if !known {
		p.Invalid = prompts.NoSuchTool(part.Tool, text.Nearest(part.Tool, m.tools.names()))
		return p, nil
	}
	if part.Text != "" {
		p.Invalid = prompts.NotAnObject(part.Text)
	}

	policy := &p.Policy
	policy.Class, policy.Parallel = order.Class(cmp.Or(tool.Effect, stretto.Write)), tool.Parallel
	policy.Timeout, policy.OffloadAfter = cmp.Or(tool.Timeout, limits.Timeout), threshold(tool, limits)
	if tool.Run != nil {
		policy.Queue = cmp.Or(tool.TaskQueue, policy.Queue)
	}
	if tool.Name == tasktools.RunAgent || tool.Name == tasktools.ContinueAgent {
		policy.Class, policy.Held = order.Subagent, !eager || !m.tools.readOnly[m.delegate(ctx, *part)]
	}
	if own := tasktools.Find(tool.Name); policy.Class == order.Read && p.Invalid == "" && (tool.Run != nil || own != nil && own.Wait == nil) {
		p.Checked = (tool.Inline || host.RunsAhead(m.agent)) && m.needsNoVerdict(tool, part.Arguments)
		policy.Inline = p.Checked && tool.Inline && policy.Queue == m.agent.TaskQueue
	}
	if !eager || tool.Gate == nil || policy.Class == order.Write || p.Invalid != "" {
		return p, nil
	}
	policy.Held = true
	call := stretto.Call{
		ID: part.Call, Tool: part.Tool, Arguments: bytes.Clone(part.Arguments), Agent: m.agent.Name,
		Conversation: m.in.Conversation, Turn: m.in.Turn, Scope: maps.Clone(m.begun.Scope), Sender: m.begun.Header.Sender(),
	}
	return p, func(ctx context.Context) bool {
		return schema.CheckArguments(tool.Schema, call.Arguments) != nil || m.Picks(ctx, tool.Gate, call)
	}
}

// needsNoVerdict reports whether a call is sure to pass all that comes before its
// claim. A hook or an approval is asked once, by the activity.
func (m *attempt) needsNoVerdict(tool stretto.Tool, arguments json.RawMessage) bool {
	hooked := slices.ContainsFunc(m.agent.Hooks, func(h stretto.Hook) bool { return h.Before != nil })
	return !hooked && tool.Approval == nil && schema.CheckArguments(tool.Schema, arguments) == nil
}

// delegate is the agent that a subagent call would run, or "".
func (m *attempt) delegate(ctx context.Context, part stretto.Part) string {
	var args struct{ Agent, Task string }
	if schema.Unmarshal(part.Arguments, &args) != nil {
		return ""
	}
	if part.Tool == tasktools.RunAgent {
		return args.Agent
	}
	task, _ := sqlstore.Read(ctx, m.Store, engine.GetTask{Ref: m.in.Ref, Path: args.Task}) // an unknown one is held, and refused later
	return task.Agent
}

// summary is a call as Temporal's UI shows it: assistant: read_file(go.mod).
func summary(agent string, part stretto.Part, secrets secret.Values) string {
	var shown []string
	dec := json.NewDecoder(bytes.NewReader(part.Arguments))
	_, err := dec.Token() // the opening brace
	for err == nil && dec.More() && len(shown) < 3 {
		var raw json.RawMessage
		if _, err = dec.Token(); err == nil {
			err = dec.Decode(&raw)
		}
		if err != nil || strings.ContainsRune("{[n", rune(raw[0])) {
			continue
		}
		value, _ := schema.Decode(raw) // it has just been parsed
		shown = append(shown, fmt.Sprint(value))
	}
	return fmt.Sprintf("%s: %s(%s)", agent, inert(part.Tool, secrets), inert(strings.Join(shown, ", "), secrets))
}

// inert keeps a model's words from becoming links, images or markup: the UI
// renders a summary as Markdown.
func inert(s string, secrets secret.Values) string {
	s = text.Clip(secrets.Scrub(text.Head(s, 1024)), 64)
	s = strings.NewReplacer("://", " ", "www.", "www ").Replace(s)
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune("[]<>`*~\\&@|", r) {
			return ' '
		}
		return r
	}, s)
}
