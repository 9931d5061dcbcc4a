// Package demo is the scripted agent of `stretto demo`: someone on call for a
// shop whose checkout has become slow.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing/fstest"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tools"
)

// Question is what the script answers, whatever it is asked.
const Question = "Why has checkout become slow?"

var files = fstest.MapFS{
	"logs/checkout.log": {Data: []byte("14:01 served in 80ms\n14:03 timeout waiting for a database connection\n14:04 timeout waiting for a database connection\n")},
	"deploys/v41.txt":   {Data: []byte("09:30 new receipt layout\n")},
	"deploys/v42.txt":   {Data: []byte("14:02 database pool_size from 50 to 5\n")},
	"config.yaml":       {Data: []byte("pool_size: 5\n")},
}

// Stage is a scripted model's server and a folder for the tools to work in.
type Stage struct {
	dir    string
	server *strettotest.Server
}

// New fills dir with the shop's files.
func New(dir string) (*Stage, error) {
	if err := os.CopyFS(dir, files); err != nil {
		return nil, err
	}
	s := &Stage{dir: dir, server: strettotest.NewServer(script)}
	s.server.DiscardRequests()
	return s, nil
}

// Close stops the model's server.
func (s *Stage) Close() { s.server.Close() }

// Brief returns an agent, named after its dispatch, that makes three reads and answers.
func (s *Stage) Brief(dispatch stretto.Dispatch) stretto.Agent {
	return stretto.Agent{Name: string(dispatch), Model: s.model("brief"), Tools: s.reads(), Dispatch: dispatch}
}

// Tour returns an agent that also asks a subagent, offloads a call and needs an approval.
func (s *Stage) Tour() []stretto.Agent {
	tests := stretto.NewTool("load_test", "Load-tests checkout with a pool size.", loadTest,
		stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 1500 * time.Millisecond})
	write := tools.WriteFile(s.dir)
	write.Approval = stretto.Always
	return []stretto.Agent{
		{Name: "on-call", Model: s.model("tour"), Tools: append(s.reads(), tests, write), Subagents: []string{"researcher"}},
		{Name: "researcher", Description: "Reads the deploy records.", Model: s.model("researcher"), Tools: s.reads()},
	}
}

func (s *Stage) model(name string) stretto.Model {
	return anthropic.New(name, anthropic.Options{Provider: "scripted", BaseURL: s.server.URL})
}

func (s *Stage) reads() []stretto.Tool {
	return []stretto.Tool{
		slowed(tools.SearchText(s.dir), 1800*time.Millisecond),
		slowed(tools.ListDirectory(s.dir), 1100*time.Millisecond),
		slowed(tools.ReadFile(s.dir), 400*time.Millisecond),
	}
}

// slowed makes a local tool take as long as a remote one might.
func slowed(tool stretto.Tool, by time.Duration) stretto.Tool {
	run := tool.Run
	tool.Run = func(ctx context.Context, arguments json.RawMessage) (stretto.Result, error) {
		if err := routine.Sleep(ctx, by); err != nil {
			return stretto.Result{}, err
		}
		return run(ctx, arguments)
	}
	return tool
}

type load struct {
	PoolSize int `json:"pool_size"`
}

const loadTestPassed = "The scripted load test passed"

func loadTest(ctx context.Context, in load) (string, error) {
	const rounds = 6
	for i := range rounds {
		stretto.CallFrom(ctx).Progress(fmt.Sprintf("round %d of %d", i+1, rounds))
		if err := routine.Sleep(ctx, time.Second); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s with pool_size %d.", loadTestPassed, in.PoolSize), nil
}

// speak says text word by word, between two times after the request.
func speak(text string, from, to time.Duration) (reply strettotest.Reply) {
	words := strings.SplitAfter(text, " ")
	for i, word := range words {
		reply = append(reply, strettotest.At(from+(to-from)*time.Duration(i)/time.Duration(len(words))), strettotest.Text(word))
	}
	return reply
}
