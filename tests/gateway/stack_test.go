// Package gateway_test drives the HTTP API and the console against a real Temporal server.
package gateway_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

// patience only bounds a test that would hang.
const patience = 90 * time.Second

const hostile = "<img src=x onerror=\"window.ran=1\"> <script>window.ran=1</script> [click](javascript:window.ran=1) " +
	"[data](data:text/html,x) ![pixel](http://127.0.0.1:1/pixel.png) [docs](https://example.com/docs) **bold**"

// stack is a worker whose scripted agent acts on the first word of a message.
// The second word, if any, names a gate at which it waits.
type stack struct {
	*local.Env
	gates   sync.Map
	refunds atomic.Int32
	broke   atomic.Bool
}

type gated struct {
	Gate string `json:"gate"`
}

type refund struct {
	Amount int64 `json:"amount"`
}

func start(t *testing.T, limits stretto.Limits, configure ...func(*stack, *local.Options)) *stack {
	s := &stack{}
	wait := func(ctx context.Context, in gated) (string, error) {
		stretto.CallFrom(ctx).Progress("waiting at " + in.Gate)
		select {
		case <-s.gate(in.Gate):
			return "passed " + in.Gate, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	tools := []stretto.Tool{
		stretto.NewTool("look", "Waits.", wait, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}),
		stretto.NewTool("build", "Waits in the background.", wait, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 50 * time.Millisecond}),
		stretto.NewTool("refund", "Needs approval.", func(context.Context, refund) (string, error) {
			s.refunds.Add(1)
			return "refunded", nil
		}, stretto.ToolOptions{Approval: stretto.Always}),
		{Name: "locate", Description: "Asks the client.", External: true},
	}
	model := st.Model(s.script)
	opts := local.Options{Limits: limits, Agents: []stretto.Agent{
		{Name: "assistant", Model: model, Tools: tools, Subagents: []string{"researcher"}},
		{Name: "researcher", Description: "Looks things up.", Model: model, Tools: tools},
		{Name: "diarist", Model: st.Model(diary), Reflect: true},
	}}
	for _, fn := range configure {
		fn(s, &opts)
	}
	s.Env = local.Start(t, opts)
	return s
}

func (s *stack) gate(name string) chan struct{} {
	gate, _ := s.gates.LoadOrStore(name, make(chan struct{}))
	return gate.(chan struct{})
}

func (s *stack) open(name string) { close(s.gate(name)) }

func (s *stack) script(r st.Request) st.Reply {
	if results := r.Results(); len(results) > 0 {
		return st.Reply{st.Text("result: " + string(results[0].Outcome) + " " + results[0].Text)}
	}
	word, rest, _ := strings.Cut(r.LastUserText(), " ")
	switch word {
	case "hold":
		return st.Reply{st.Text("Before the **gate**."), st.Wait(s.gate(rest)), st.Text(" After it.")}
	case "look":
		return st.Reply{st.Call("look", gated{rest}), st.Wait(s.gate(rest + "-message"))}
	case "build":
		return st.Reply{st.Call("build", gated{rest})}
	case "refund":
		return st.Reply{st.Call("refund", refund{9007199254740993})}
	case "locate":
		return st.Reply{st.Call("locate", nil)}
	case "delegate":
		return st.Reply{st.Call("run_agent", map[string]any{"agent": "researcher", "task": rest, "background": true})}
	case "flaky":
		if !s.broke.Swap(true) {
			return st.Reply{st.Text("A false start"), st.Wait(s.gate(rest)), st.Break()}
		}
		return st.Reply{st.Text("The second "), st.Text("attempt.")}
	case "flood":
		return st.Reply{st.Wait(s.gate(rest)), st.Text(strings.Repeat("All work and no play. ", 20_000))}
	case "hostile":
		return st.Reply{st.Text(hostile), st.Call("look", map[string]string{"<b>key</b>": hostile})}
	}
	return st.Reply{st.Text("echo: " + r.LastUserText())}
}

// diary answers turns and reflections alike with one note.
func diary(st.Request) st.Reply {
	return st.Reply{st.Text(`{"add":["Prefers short answers."],"remove":[]}`)}
}
