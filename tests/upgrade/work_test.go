//go:build unix

package upgrade

import (
	"context"
	"regexp"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/audit"
	"github.com/stretto/stretto/tests/internal/crew"
)

// job is a message that tells the model what to do, and what to call it.
func job(kind, marker string) string { return "[" + kind + " " + marker + "]" }

var jobPattern = regexp.MustCompile(`\[(stream|write|offload|subagent|approval|hold|look|mix|offload-then-ask) ([^\]]+)\]`)

// stream is a model's answer that stays open until it is let go.
type stream struct {
	begun atomic.Bool
	end   chan struct{}
}

func (r *rig) stream(marker string) *stream {
	s, _ := r.streams.LoadOrStore(marker, &stream{end: make(chan struct{})})
	return s.(*stream)
}

// script does the latest job, and then says "done".
func (r *rig) script(q st.Request) st.Reply {
	var kind, marker string
	step := 0
	for _, m := range q.Messages {
		if m.Role == stretto.RoleAssistant {
			step++
		} else if found := jobPattern.FindStringSubmatch(m.Text()); found != nil {
			kind, marker, step = found[1], found[2], 0
		}
	}
	plain := func(tool string) st.Action { return st.Call(tool, crew.Work{Marker: marker + "." + tool}) }
	held := func(tool string) st.Action { return st.Call(tool, crew.Work{Marker: marker, Held: true}) }
	scout := func(kind string) st.Action {
		return st.Call("run_agent", map[string]any{"agent": crew.Scout, "task": job(kind, marker)})
	}
	s := r.stream(marker)
	steps := map[string][]st.Reply{
		"stream":           {{st.Text("so "), st.Do(func(context.Context) { s.begun.Store(true) }), st.Wait(s.end), st.Text("far"), plain("write")}},
		"write":            {{held("write")}},
		"offload":          {{held("slow_write")}},
		"subagent":         {{scout("hold")}},
		"approval":         {{plain("guarded_write")}},
		"hold":             {{held("read")}},
		"look":             {{plain("read")}},
		"mix":              {{scout("look"), plain("put"), plain("write"), st.Call("slow_write", crew.Work{Marker: marker, Millis: 150})}},
		"offload-then-ask": {{held("slow_write")}, {plain("guarded_write")}},
	}[kind]
	if step < len(steps) {
		return steps[step]
	}
	return st.Reply{st.Text("done")}
}

// hold leaves a conversation with each kind of work in flight, and returns them.
// Each one's id is its job's marker.
func (r *rig) hold(w *worker, name string) (conversations []string) {
	r.Helper()
	id := func(kind string) string { return r.queue + "-" + name + "-" + kind }
	for _, kind := range []string{"stream", "write", "offload", "subagent", "approval"} {
		conversations = append(conversations, id(kind))
		r.send(w, id(kind), job(kind, id(kind)))
	}
	r.until("the model streams", r.stream(id("stream")).begun.Load)
	for _, kind := range []string{"write", "offload", "subagent"} {
		r.until(id(kind)+" runs", func() bool { return len(r.runs(func(e crew.Entry) bool { return e.Marker == id(kind) })) > 0 })
	}
	r.until("the call is offloaded", func() bool { return r.state(w, id("offload")).State == stretto.ConversationBackground })
	r.until("approval is asked", func() bool { return len(r.state(w, id("approval")).Approvals) > 0 })
	return conversations
}

// release lets whatever these conversations wait for go on.
func (r *rig) release(conversations ...string) {
	r.Helper()
	for _, id := range conversations {
		close(r.stream(id).end)
		require.NoError(r, r.ledger.Release(id))
		c, err := r.client.Conversation(r.ctx, id)
		require.NoError(r, err)
		for _, ask := range c.Approvals {
			require.NoError(r, r.client.Decide(r.ctx, id, ask.Call, client.Decision{Approve: true}))
		}
	}
}

// audit checks every conversation, and returns the ones in which a write is unknown.
// Every other call must be ok, and each write must have run exactly once.
func (r *rig) audit() (unknown []string) {
	r.Helper()
	list, err := r.client.Conversations(r.ctx, client.Filter{}, client.Page{Limit: 1000})
	require.NoError(r, err)
	writes := map[[2]string]int{}
	markers := map[string]bool{}
	for _, e := range r.runs(func(e crew.Entry) bool { return crew.IsWrite(e.Tool) }) {
		assert.False(r, markers[e.Marker], "the write %s ran twice", e.Marker)
		markers[e.Marker] = true
		writes[[2]string{e.Conversation, e.Call}]++
	}
	for _, c := range list.Conversations {
		assert.NoError(r, audit.Tree(r.ctx, r.client, c.ID))
		log, err := audit.Read(r.ctx, r.client, c.ID, "")
		require.NoError(r, err)
		outcomes := map[string]stretto.Outcome{}
		for _, e := range log.Events {
			switch e.Type {
			case stretto.EventTurnFinished:
				assert.Equal(r, stretto.StatusCompleted, e.Status, "turn %d of %s: %s", e.Turn, c.ID, e.Error)
			case stretto.EventToolFinished:
				if outcomes[e.Call] = e.Outcome; crew.IsWrite(e.Tool) {
					assert.Equal(r, 1, writes[[2]string{c.ID, e.Call}], "runs of %s in %s", e.Call, c.ID)
				}
			}
		}
		tasks, err := r.client.Tasks(r.ctx, c.ID, client.Page{Limit: 1000})
		require.NoError(r, err)
		for _, task := range tasks.Tasks {
			if task.Tool != "" {
				outcomes[task.Call] = task.Outcome
			}
		}
		for call, outcome := range outcomes {
			if outcome == stretto.OutcomeUnknown {
				unknown = append(unknown, c.ID)
			} else {
				assert.Equal(r, stretto.OutcomeOK, outcome, "%s in %s", call, c.ID)
			}
		}
	}
	return unknown
}
