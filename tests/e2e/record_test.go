//go:build !race

package e2e

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/audit"
	"github.com/stretto/stretto/worker"
	"github.com/stretto/stretto/workflows"
)

var record = flag.String("record", "", "write this release's histories and store to tests/replay/testdata/NAME")

// TestRecord takes every type of workflow down its main paths, and checks that
// the histories replay. With -record it keeps them, and the store, as fixtures.
func TestRecord(t *testing.T) {
	r := newRig(t)
	r.id = "recorded"
	server, err := embedded.Start(r.ctx, embedded.Options{Dir: t.TempDir(), NoUI: true, DynamicConfig: map[string]any{"limit.historyCount.suggestContinueAsNew": 120}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	r.dial(sdkclient.Options{HostPort: server.Address, Identity: "recorder"})
	stop := r.playEverything()

	files := map[string][]byte{}
	replayer, err := sdkworker.NewWorkflowReplayerWithOptions(sdkworker.WorkflowReplayerOptions{Plugins: []sdkworker.Plugin{&worker.Plugin{}}})
	require.NoError(t, err)
	for i, info := range r.list(`WorkflowType STARTS_WITH "stretto."`) {
		history := &historypb.History{Events: r.history(info.Execution.WorkflowId, info.Execution.RunId)}
		require.NoError(t, replayer.ReplayWorkflowHistory(sdklog.NewStructuredLogger(r.logger), history), info.Execution.WorkflowId)
		for _, e := range history.Events { // the name of a sticky queue has the host's in it
			if queue := e.GetWorkflowTaskScheduledEventAttributes().GetTaskQueue(); queue.GetNormalName() != "" {
				queue.Name = "sticky"
			}
		}
		name := fmt.Sprintf("%s-%02d.json.gz", strings.TrimPrefix(info.Type.Name, "stretto."), i)
		files[name], err = temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
		require.NoError(t, err)
	}
	stop()
	if *record == "" {
		return
	}

	snapshot, err := audit.Snapshot(r.ctx, r.client)
	require.NoError(t, err)
	files["store.json.gz"], err = json.Marshal(snapshot)
	require.NoError(t, err)
	raw, err := sql.Open("sqlite", r.path)
	require.NoError(t, err)
	defer raw.Close()
	_, err = raw.Exec(`VACUUM INTO ?`, r.path+".copy")
	require.NoError(t, err)
	files["store.db.gz"], err = os.ReadFile(r.path + ".copy")
	require.NoError(t, err)

	dir := filepath.Join("..", "replay", "testdata", *record)
	require.NoError(t, os.Mkdir(dir, 0o755), "a release's fixtures are never replaced")
	for name, data := range files {
		var b bytes.Buffer
		z := gzip.NewWriter(&b)
		_, err := z.Write(data)
		require.NoError(t, err)
		require.NoError(t, z.Close())
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), b.Bytes(), 0o644))
	}
}

// playEverything leaves conversation "open" with a call that waits for approval and a message in its queue.
func (r *rig) playEverything() (stop func()) {
	slow, eager, stuck := newBlocker(), newBlocker(), newBlocker()
	eager.release.open()
	pay, _ := counter("pay", stretto.ToolOptions{Approval: stretto.Always, ApprovalExpiry: 100 * 365 * 24 * time.Hour})
	flaky := inOrder(st.Reply{st.Text("lost"), st.Break()}, say("found"))
	agent, _ := r.parent(func(q st.Request) st.Reply {
		switch said := q.LastUserText(); {
		case strings.Contains(q.Instructions, "memory notes"):
			return say(`{"add":["Likes tea."]}`)
		case strings.Contains(q.Instructions, "severity"):
			return say(`{"severity":1}`)
		case q.Step() > 0:
		case said == "everything":
			return st.Reply{
				st.Reasoning("hmm"), st.Text("On it."), st.Call("look", args{"a"}), st.Call("slow", args{}), st.Wait(eager.started.ch),
				runAgent("b", "one", false), runAgent("b", "two", true), continueAgent("t2", "more"), st.Call("remote", args{}),
				st.Call("wait_tasks", object{"tasks": []string{"t1"}, "timeout_seconds": 0.1}), st.Call("pay", args{"x"}),
			}
		case said == "flaky":
			return flaky(q)
		case strings.HasSuffix(said, "stuck"):
			return st.Reply{st.Call("stuck", args{})}
		case said == "pay":
			return st.Reply{st.Call("pay", args{"stored"})}
		case said == "fail":
			return st.Reply{st.Fail(401, "no")}
		}
		return say("ok")
	}, eager.tool("look", read), slow.tool("slow", offloaded(read)), stuck.tool("stuck", stretto.ToolOptions{OffloadAfter: stretto.Never}), pay,
		stretto.WorkflowTool[workflows.Request]("remote", "", "triage", stretto.ToolOptions{OffloadAfter: stretto.Never}))
	agent.Tools[4].Schema, agent.Reflect = nil, true
	stop = r.startWith(worker.Options{
		Agents: []stretto.Agent{agent, r.subagent("b", echo)},
		Limits: stretto.Limits{IdleTimeout: time.Second, Subagents: stretto.SubagentLimits{MaxConcurrent: 1}},
	}, sdkworker.Options{}, func(w sdkworker.Registry) { w.RegisterWorkflow(triage) })

	turn := r.sendAs(client.Message{Text: "everything", ID: "m1", Scope: stretto.Scope{"tenant": "acme"}, Parts: []stretto.Part{stretto.Media("image/png", []byte("\x89PNG"))}})
	require.NoError(r, r.client.Decide(r.ctx, r.id, r.await(stretto.EventApprovalRequested).Call, client.Decision{Approve: true, By: "ops"}))
	r.await(stretto.EventTurnFinished)
	slow.release.open()
	r.settle(turn)
	r.ask("flaky")
	r.ends(r.send("fail"), stretto.StatusFailed)
	turn = r.send("stuck")
	r.reach(stuck.started)
	require.NoError(r, r.temporal.CancelWorkflow(r.ctx, r.workflowID(""), ""))
	r.ends(turn, stretto.StatusCancelled)
	for kind, text := range map[string]string{"stretto.Run": "run", "stretto.Send": "send"} {
		run, err := r.temporal.ExecuteWorkflow(r.ctx, sdkclient.StartWorkflowOptions{TaskQueue: r.id}, kind, object{"conversation": text, "text": text})
		require.NoError(r, err)
		require.NoError(r, run.Get(r.ctx, nil))
	}
	r.awaitNothingRunning()

	waiting := *r
	waiting.id = "open"
	waiting.send("pay")
	waiting.await(stretto.EventApprovalRequested)
	waiting.send("queued")
	r.eventually("visibility has it", func() bool { return len(r.list(`StrettoState = "waiting"`)) == 1 })
	return stop
}
