//go:build unix

package crash

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
	st "github.com/stretto/stretto/strettotest"
)

// leads are the top-level agents, one for each adapter.
var leads = []string{st.Anthropic, st.OpenAIChat, st.OpenAIResponses, st.Gemini}

// The subagents. A scout only reads, so it starts at its seal.
const (
	scout   = "scout"
	builder = "builder"
)

// agents have their names as instructions, so that a script can tell them apart.
func agents(url string, l ledger) []stretto.Agent {
	const slow = 50 * time.Millisecond
	reads := []stretto.Tool{
		l.tool("read", stretto.ToolOptions{Effect: stretto.Read}),
		l.tool("slow_read", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: slow}),
	}
	tools := append([]stretto.Tool{
		l.tool("put", stretto.ToolOptions{Effect: stretto.Idempotent}),
		l.tool("slow_put", stretto.ToolOptions{Effect: stretto.Idempotent, OffloadAfter: slow}),
		l.tool("write", stretto.ToolOptions{Effect: stretto.Write}),
		l.tool("slow_write", stretto.ToolOptions{Effect: stretto.Write, OffloadAfter: slow}),
		l.tool("guarded_write", stretto.ToolOptions{Effect: stretto.Write, Approval: stretto.Always}),
	}, reads...)
	models := []stretto.Model{
		anthropic.New("scripted", anthropic.Options{BaseURL: url, Provider: "test"}),
		openai.NewChat("scripted", openai.Options{BaseURL: url + "/v1", Provider: "test"}),
		openai.NewResponses("scripted", openai.Options{BaseURL: url + "/v1", Provider: "test"}),
		gemini.New("scripted", gemini.Options{BaseURL: url, Provider: "test"}),
	}
	var all []stretto.Agent
	for i, name := range leads {
		all = append(all, stretto.Agent{Name: name, Instructions: name, Model: models[i], Tools: tools, Subagents: []string{scout, builder}})
	}
	return append(all,
		stretto.Agent{Name: scout, Instructions: scout, Model: models[0], Tools: reads},
		stretto.Agent{Name: builder, Instructions: builder, Model: models[1], Tools: tools, Subagents: []string{scout}})
}

func isWrite(tool string) bool { return strings.HasSuffix(tool, "write") }

// work is every tool's arguments.
type work struct {
	// Marker is the script's own name for the call, which owes nothing to Stretto's keys.
	Marker string `json:"marker"`
	Millis int    `json:"millis,omitempty"`
	// Held makes the tool wait until the test releases its marker.
	Held bool `json:"held,omitempty"`
}

func resultOf(marker string) string { return "[result " + marker + "]" }

// ledger is the folder in which tools record what they really did, out of Stretto's reach.
type ledger string

// entry is the start or the end of one execution.
type entry struct {
	work
	Ended        bool `json:",omitempty"`
	Tool         string
	Conversation string
	Call         string
	Key          string
	PID          int
	Time         time.Time
}

func (l ledger) path() string              { return filepath.Join(string(l), "ledger.jsonl") }
func (l ledger) gate(marker string) string { return filepath.Join(string(l), "released-"+marker) }

func (l ledger) tool(name string, opts stretto.ToolOptions) stretto.Tool {
	return stretto.NewTool(name, "Records itself in a ledger.", func(ctx context.Context, in work) (string, error) {
		call := stretto.CallFrom(ctx)
		e := entry{work: in, Tool: name, Conversation: call.Conversation, Call: call.ID, Key: call.IdempotencyKey, PID: os.Getpid()}
		if err := l.append(e); err != nil {
			return "", err
		}
		released := func() error {
			_, err := os.Stat(l.gate(in.Marker))
			return err
		}
		if in.Held && poll(ctx, 20*time.Millisecond, released) != nil || !sleep(ctx, time.Duration(in.Millis)*time.Millisecond) {
			return "", ctx.Err()
		}
		e.Ended = true
		return resultOf(in.Marker), l.append(e)
	}, opts)
}

// append is one write to a file that all workers share, so no kill can tear a line.
func (l ledger) append(e entry) error {
	f, err := os.OpenFile(l.path(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	e.Time = time.Now()
	return errors.Join(json.NewEncoder(f).Encode(e), f.Close())
}

// read returns the whole lines from an offset on, and the offset that follows them.
func (l ledger) read(offset int) (entries []entry, next int, err error) {
	data, err := os.ReadFile(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	next = bytes.LastIndexByte(data, '\n') + 1
	for line := range bytes.Lines(data[offset:next]) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, 0, err
		}
		entries = append(entries, e)
	}
	return entries, next, nil
}
