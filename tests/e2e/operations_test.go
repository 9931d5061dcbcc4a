package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	sdkworker "go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/proto"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tools/mcp"
	"github.com/stretto/stretto/worker"
)

func TestAnOperatorSeesSummariesStatusAndSearchAttributes(t *testing.T) {
	r := newRig(t)
	look, _ := counter("look", read)
	pay, _ := counter("pay", stretto.ToolOptions{Approval: stretto.Always})
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("look", args{"go.mod"}), st.Call("pay", args{"![x](http://localhost/)"})}), look, pay)
	r.start(agent)
	r.send("go")
	r.eventually("the waiting Turn can be found", func() bool {
		return len(r.list(fmt.Sprintf(`StrettoAgent = "a" AND StrettoConversation = %q AND StrettoState = "waiting"`, r.id))) == 1
	})
	var summaries []string
	for _, e := range r.history(r.workflowID("/turn/1"), "") {
		if e.GetActivityTaskScheduledEventAttributes() != nil {
			var summary string
			require.NoError(t, converter.GetDefaultDataConverter().FromPayload(e.UserMetadata.Summary, &summary))
			summaries = append(summaries, summary)
		}
	}
	assert.Equal(t, []string{"a: model, step 1", "a: look(go.mod)", "a: pay(! x (http localhost/))"}, summaries)
	assert.Contains(t, fmt.Sprint(r.status("/turn/1")["calls"]), "waiting for approval")
	assert.EqualValues(t, 1, r.status("")["turn"])
}

func TestAWorkerOnAnotherStoreRefusesAndTheSenderIsTold(t *testing.T) {
	r := newRig(t)
	other, err := sqlite.Open(r.ctx, filepath.Join(t.TempDir(), "other.db"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = other.Close() })
	agent, server := r.agent(echo)
	stop := r.startWith(worker.Options{Agents: []stretto.Agent{agent}, Store: other}, sdkworker.Options{}, nil)
	turn := r.send("go")
	_, err = turn.Wait(r.ctx)
	require.ErrorContains(t, err, fmt.Sprintf("belongs to store %s, but this worker has store %s", r.store.ID(), other.ID()))
	assert.Empty(t, server.Requests())

	stop()
	r.startLimited(quickSweep, agent)
	r.await(stretto.EventTurnStarted)
	assert.Equal(t, "re: go", r.settle(turn), "nothing was lost")
}

func TestAWorkerLeavesWhatItLacksToAnotherForABoundedTime(t *testing.T) {
	for _, lacking := range []string{"agent", "tool"} {
		for _, rescued := range []bool{true, false} {
			t.Run(fmt.Sprint(lacking, " rescued=", rescued), func(t *testing.T) {
				r := newRig(t)
				pay, runs := counter("pay", stretto.ToolOptions{Approval: stretto.Always})
				full, _ := r.agent(st.Sequence(st.Reply{st.Call("pay", args{})}, say("done")), pay)
				poor := full
				turn := r.sendAs(client.Message{Text: "go", Agent: "a"})
				if poor.Tools = nil; lacking == "agent" {
					poor.Name = "other"
				} else {
					stop := r.start(full)
					r.await(stretto.EventApprovalRequested)
					stop()
					require.NoError(t, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Approve: true}))
				}
				logged := &syncBuffer{}
				limits := stretto.Limits{HandoverTimeout: time.Second}
				if rescued {
					limits.HandoverTimeout = time.Hour
				}
				r.startWith(worker.Options{Agents: []stretto.Agent{poor}, Limits: limits, Logger: slog.New(slog.NewTextHandler(logged, nil))}, sdkworker.Options{}, nil)

				switch {
				case rescued:
					r.eventually("it has been left", func() bool { return strings.Contains(logged.String(), "no worker has") })
					r.start(full)
					if lacking == "agent" {
						r.await(stretto.EventApprovalRequested)
						require.NoError(t, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Approve: true}))
					}
					r.settle(turn)
					assert.EqualValues(t, 1, runs.Load())
				case lacking == "agent":
					assert.Contains(t, r.ends(turn, stretto.StatusFailed).Error, `no worker has agent "a"`)
				default:
					r.settle(turn)
					assert.Contains(t, r.results()[0].Text, `no worker has tool "pay"`)
				}
			})
		}
	}
}

func TestAnAgentAndAToolCanHaveTheirOwnTaskQueues(t *testing.T) {
	r := newRig(t)
	where := func(ctx context.Context, _ args) (string, error) { return activity.GetInfo(ctx).TaskQueue, nil }
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("here", args{}), st.Call("there", args{})}, say("done")),
		tool("here", read, where), tool("there", stretto.ToolOptions{TaskQueue: r.id + "-tool"}, where))
	agent.TaskQueue, agent.Limits.RunAhead = r.id+"-agent", new(false) // so that each has an activity to ask
	agent.InstructionsFor = func(ctx context.Context, _ stretto.Scope) (string, error) {
		assert.Equal(t, agent.TaskQueue, activity.GetInfo(ctx).TaskQueue)
		return "", nil
	}
	for _, suffix := range []string{"", "-agent", "-tool"} {
		on := *r
		on.id += suffix
		on.start(agent)
	}
	r.ask("go")
	assert.Equal(t, []string{r.id + "-agent", r.id + "-tool"}, []string{r.results()[0].Text, r.results()[1].Text})
}

func TestThePluginWorksWithWorkerVersioning(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("slow", args{})}, say("running"), say("done")), b.tool("slow", offloaded(write)))
	deploy := func(build string) {
		version := sdkworker.WorkerDeploymentVersion{DeploymentName: r.id, BuildID: build}
		r.startWith(worker.Options{Agents: []stretto.Agent{agent}}, sdkworker.Options{
			DeploymentOptions: sdkworker.DeploymentOptions{UseVersioning: true, Version: version},
		}, nil)
		r.eventually("build "+build+" is current", func() bool {
			_, err := r.temporal.WorkerDeploymentClient().GetHandle(r.id).SetCurrentVersion(r.ctx, sdkclient.WorkerDeploymentSetCurrentVersionOptions{BuildID: build})
			return err == nil
		})
	}
	deploy("1")
	turn := r.send("go")
	r.await(stretto.EventTurnFinished)
	deploy("2")
	b.release.open()
	assert.Equal(t, "done", r.settle(turn))
	assert.EqualValues(t, 1, b.runs.Load())
	r.awaitWorkflow("/turn/2")
	assert.Equal(t, enumspb.VERSIONING_BEHAVIOR_AUTO_UPGRADE, r.describe("/turn/2").GetVersioningInfo().GetBehavior())
}

type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}

// everythingKept is the bytes of every history and of the store's files.
func (r *rig) everythingKept() (histories, stored string) {
	r.awaitNothingRunning()
	for _, info := range r.list(`WorkflowType STARTS_WITH "stretto."`) {
		for _, e := range r.history(info.Execution.WorkflowId, info.Execution.RunId) {
			data, err := proto.Marshal(e)
			require.NoError(r, err)
			histories += string(data)
		}
	}
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(r.path + suffix)
		require.NoError(r, err)
		stored += string(data)
	}
	return histories, stored
}

func TestCredentialsReachNoHistoryStoreEventOrLog(t *testing.T) {
	const key, header = "sk-planted-0123456789", "mcp-planted-0123456789"
	r, logged := newRig(t), &syncBuffer{}
	r.logger = slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.dial(sdkclient.Options{})

	// Every party is as indiscreet as it can be.
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "bad credentials: "+req.Header.Get("Authorization"))
	}))
	defer refusing.Close()
	server, err := mcp.New(mcp.Options{Name: "remote", URL: refusing.URL, Headers: map[string]string{"Authorization": "Bearer " + header}})
	require.NoError(t, err)
	defer server.Close()
	_, scripted := r.script(func(q st.Request) st.Reply {
		if len(q.Messages) == 1 {
			return st.Reply{st.Call("leak", args{"result"}), st.Call("leak", args{"error"}), st.Call("leak", args{"panic"})}
		}
		return st.Reply{st.Fail(http.StatusUnauthorized, "invalid key "+q.Header.Get("X-Api-Key"))}
	})
	r.startLimited(stretto.Limits{IdleTimeout: time.Nanosecond}, stretto.Agent{
		Name: "a", Model: anthropic.New("m", anthropic.Options{BaseURL: scripted.BaseURL(st.Anthropic), APIKey: key}), Toolsets: []stretto.Toolset{server},
		Tools: []stretto.Tool{tool("leak", read, func(ctx context.Context, in args) (string, error) {
			both := "marker " + key + " " + header
			stretto.CallFrom(ctx).Progress(both)
			switch in.Key {
			case "error":
				return "", fmt.Errorf("%s", both)
			case "panic":
				panic(both)
			}
			return both, nil
		})},
	})
	assert.Contains(t, r.ends(r.send("go"), stretto.StatusFailed).Error, "invalid key")

	histories, stored := r.everythingKept()
	for name, kept := range map[string]string{"history": histories, "store": stored, "events": fmt.Sprint(r.log()), "log": logged.String()} {
		assert.True(t, strings.Contains(kept, "invalid key"), "the %s is the right haystack", name)
		assert.False(t, strings.Contains(kept, key) || strings.Contains(kept, header), "a credential is in the %s", name)
	}
	assert.NotContains(t, histories, "marker", "history carries no results")
}

func TestATeamsCodecEncodesBothHistoryAndStore(t *testing.T) {
	r := newRig(t)
	codec := converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})
	r.path = filepath.Join(t.TempDir(), "encoded.db")
	encoded, err := sqlite.Open(r.ctx, r.path, sqlite.Options{Codec: codec})
	require.NoError(t, err)
	t.Cleanup(func() { _ = encoded.Close() })
	r.store = encoded
	r.dial(sdkclient.Options{DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec)})
	private := strings.Repeat("private", 8) // so that zlib does not store it as it is
	look, _ := counter("look", read)
	agent, _ := r.parent(st.Sequence(st.Reply{st.Call("look", args{private}), runAgent("b", private, false)}, say(private)), look)
	r.startLimited(stretto.Limits{IdleTimeout: time.Nanosecond}, agent, r.subagent("b", echo))
	assert.Equal(t, private, r.ask(private))

	histories, stored := r.everythingKept()
	assert.True(t, strings.Contains(histories, "binary/zlib") && strings.Contains(stored, "binary/zlib"))
	assert.False(t, strings.Contains(histories+stored, private))
}

func TestAWorkerOnAnotherStoreCannotCancelARunningTurn(t *testing.T) {
	r, logged := newRig(t), &syncBuffer{}
	r.logger = slog.New(slog.NewTextHandler(logged, nil))
	r.dial(sdkclient.Options{})
	pay, runs := counter("pay", stretto.ToolOptions{Approval: stretto.Always})
	agent, _ := r.agent(firstThen(st.Reply{st.Call("pay", args{})}, echo), pay)
	stop := r.start(agent)
	r.send("go")
	r.await(stretto.EventApprovalRequested)
	r.eventually("the Turn waits", func() bool { return r.status("/turn/1")["state"] == "waiting" })
	stop()

	other, err := sqlite.Open(r.ctx, filepath.Join(t.TempDir(), "other.db"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = other.Close() })
	stop = r.startWith(worker.Options{Agents: []stretto.Agent{agent}, Store: other}, sdkworker.Options{}, nil)
	next := r.send("next")
	r.eventually("it has refused", func() bool { return strings.Contains(logged.String(), "belongs to store") })
	stop()

	r.start(agent)
	require.NoError(t, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Approve: true}))
	assert.Equal(t, "re: next", r.settle(next))
	assert.EqualValues(t, 1, runs.Load())
}

func TestAConversationLeftOverFromAReplacedStoreServesTheNewOne(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	noSweep := stretto.Limits{SweepPeriod: time.Hour}
	stop := r.startLimited(noSweep, agent)
	r.ask("old")
	stop()

	replaced, err := sqlite.Open(r.ctx, filepath.Join(t.TempDir(), "new.db"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = replaced.Close() })
	r.store = replaced
	r.dial(sdkclient.Options{})
	r.startLimited(noSweep, agent)
	assert.Equal(t, "re: new", r.ask("new"))
}
