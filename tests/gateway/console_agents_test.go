package gateway_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/follow"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

type fileEdit struct {
	Path    string `json:"path"`
	OldText string `json:"old_text"`
	NewText string `json:"new_text"`
	Line    int64  `json:"line"`
}

// startForConsole adds to the stack's agents what only the console's scripts ask for.
func startForConsole(t *testing.T) *stack {
	return start(t, stretto.Limits{SweepPeriod: time.Second, MaxActiveTasks: 60, MaxParallelCalls: 60}, func(s *stack, opts *local.Options) {
		tools := []stretto.Tool{
			stretto.NewTool("dump", "Fails at length.", func(context.Context, map[string]string) (string, error) {
				return "", errors.New(strings.Repeat("noise\n", 5000) + "the real cause")
			}, stretto.ToolOptions{Effect: stretto.Read}),
			stretto.NewTool("deploy", "Fails in the background.", func(ctx context.Context, in gated) (string, error) {
				select {
				case <-s.gate(in.Gate):
				case <-ctx.Done():
				}
				return "", errors.New("the disk is full")
			}, stretto.ToolOptions{OffloadAfter: 50 * time.Millisecond}),
			stretto.NewTool("publish", "Waits for approval in the background.", func(context.Context, struct{}) (string, error) {
				return "published", nil
			}, stretto.ToolOptions{Approval: stretto.Always, OffloadApprovalAfter: 50 * time.Millisecond}),
			stretto.NewTool("edit_file", "Needs approval.", func(_ context.Context, in fileEdit) (fileEdit, error) {
				return in, nil
			}, stretto.ToolOptions{Approval: stretto.Always}),
		}
		opts.Prices = map[string]stretto.Price{"scripted": {Input: 3, Output: 15}}
		opts.Followers = []follow.Follower{{
			Name: "audit", Scope: stretto.Scope{"audited": "yes"}, Events: []stretto.EventType{stretto.EventTurnFinished},
			Handle: func(_ context.Context, b follow.Batch) error {
				select {
				case <-s.gate(b.Conversation):
					return nil
				default:
					return errors.New("the receiver is down")
				}
			},
		}}
		model := st.Model(consoleScript(s))
		for i := range opts.Agents[:2] {
			a := &opts.Agents[i]
			a.Model, a.Instructions, a.Tools, a.Subagents = model, "Be brief.", append(tools[:len(tools):len(tools)], a.Tools...), []string{"researcher"}
		}
	})
}

func consoleScript(s *stack) st.Script {
	var limited sync.Map
	return func(r st.Request) st.Reply {
		switch word, rest, _ := strings.Cut(r.LastUserText(), " "); {
		case len(r.Results()) > 0:
		case word == "dump":
			return st.Reply{st.Call("dump", map[string]string{"input": strings.Repeat("x ", 15_000) + "the last argument"})}
		case word == "deploy":
			return st.Reply{st.Call("deploy", gated{rest})}
		case word == "edit":
			return st.Reply{st.Call("edit_file", fileEdit{"notes.txt", "Dear Sam,\nsee you \"soon\".\nBye", "Dear Sam,\nsee you on Monday.\nBye", 9007199254740993})}
		case word == "many":
			reply := st.Reply{st.Call("build", gated{rest})}
			for range 52 {
				reply = append(reply, st.Call("build", gated{rest + "-rest"}))
			}
			return reply
		case word == "publish":
			return st.Reply{st.Call("publish", nil)}
		case word == "reject":
			return st.Reply{st.Fail(400, "this model was retired")}
		case word == "overload":
			if _, again := limited.LoadOrStore(rest, true); !again {
				return st.Reply{st.Fail(529, "the vendor is overloaded")}
			}
			return st.Reply{st.RateLimit(2 * time.Minute)}
		case word == "overlap":
			return st.Reply{st.Call("look", gated{rest}), st.Wait(s.gate(rest + "-message")), st.Call("deploy", gated{rest})}
		case word == "files":
			var names []string
			for _, p := range r.Messages[len(r.Messages)-1].Parts {
				if p.Type == stretto.PartMedia {
					names = append(names, p.MediaType+" "+string(p.Data))
				}
			}
			return st.Reply{st.Text("got " + strings.Join(names, ", "))}
		}
		return s.script(r)
	}
}
