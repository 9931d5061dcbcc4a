package e2e

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/protocol"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/workflows"
)

// callerLog is a model that notes whom each request is for.
type callerLog struct {
	stretto.Model
	mu      sync.Mutex
	callers []stretto.Caller
}

func (w *callerLog) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.callers = append(w.callers, stretto.CallerFrom(ctx))
	return w.Model.Stream(ctx, req)
}

func TestACallActsForItsTurnsSenderWhoeverSteers(t *testing.T) {
	r := newRig(t)
	slow := newBlocker()
	who := tool("who", read, func(ctx context.Context, _ args) (string, error) { return stretto.CallFrom(ctx).Sender, nil })
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if len(q.Messages) == 3 && q.Results()[0].Tool == "slow" || len(q.Messages) == 4 {
			return st.Reply{st.Call("run_agent", object{"agent": "a", "task": "do who {}"})}
		}
		return obedient(q)
	}, who, slow.tool("slow", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}))
	agent.Subagents = []string{"a"}
	r.start(agent)
	_, err := r.client.Send(r.ctx, r.id, client.Message{Text: "do slow {}", Sender: "ann", ID: "m1"})
	require.NoError(t, err)
	r.reach(slow.started)
	turn, err := r.client.Send(r.ctx, r.id, client.Message{Text: "hurry", Sender: "bob", Mode: stretto.Steer})
	require.NoError(t, err)
	slow.release.open()
	r.settle(turn)

	call, err := r.client.Call(r.ctx, r.id, "t1.c1")
	require.NoError(t, err)
	assert.Equal(t, []string{"ann", "ann"}, []string{call.Result, call.Sender})
	assert.Equal(t, "bob", r.events(stretto.EventMessageAccepted)[1].Sender)
	assert.Equal(t, "ann", r.events(stretto.EventTurnStarted)[0].Sender)
	messages := r.log().Messages
	assert.Equal(t, []string{"m1", "ann", "bob"}, []string{messages[0].ID, messages[0].Sender, messages[3].Sender})
	assert.False(t, messages[0].Time.IsZero())
	assert.Equal(t, "cy", r.answers(client.Message{Text: "do who {}", Sender: "cy"}).Text)
}

func TestSummariesAndReflectionKnowTheirCaller(t *testing.T) {
	r := newRig(t)
	model := &callerLog{Model: st.Model(func(st.Request) st.Reply { return say(`{"add":["A note."],"remove":[]}`) })}
	r.start(stretto.Agent{Name: "a", Model: model, Reflect: true, ContextWindow: 4000})
	scope := stretto.Scope{"tenant": "acme"}
	for more := true; more; more = len(r.events(stretto.EventCompacted)) == 0 {
		r.answers(client.Message{Text: strings.Repeat("and so on ", 200), Sender: "ann", Scope: scope})
	}
	r.eventually("it reflects", func() bool {
		notes, _ := r.client.Notes(r.ctx, client.NoteFilter{})
		return len(notes) > 0
	})
	model.mu.Lock()
	defer model.mu.Unlock()
	for _, caller := range model.callers {
		assert.Equal(t, stretto.Caller{Conversation: r.id, Agent: "a", Scope: scope, Sender: "ann"}, caller)
	}
}

func TestAMessageBringsToolsForItsTurnAlone(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(obedient)
	r.start(agent)
	turn, err := r.client.Send(r.ctx, r.id, client.Message{Text: "do locate {}", Tools: []stretto.ToolSpec{{Name: "locate"}}})
	require.NoError(t, err)
	require.NoError(t, r.client.PostResult(r.ctx, r.id, r.await(stretto.EventResultRequested).Call, stretto.Result{Text: "Oslo"}))
	assert.Equal(t, "Oslo", r.settle(turn))
	r.ask("do locate {}")
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeError}, r.outcomes())
}

func TestARenamedAgentKeepsItsConversations(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	stop := r.start(agent)
	r.ask("before")
	stop()
	agent.Name, agent.Aliases = "b", []string{"a"}
	r.start(agent)
	assert.Equal(t, "re: after", r.ask("after"))
	assert.Equal(t, "b", r.events(stretto.EventTurnStarted)[1].Agent)
	r.at("-new").answers(client.Message{Text: "by its old name", Agent: "a"})
	names, err := r.client.Agents(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, names)
}

func TestOnlyAgentsAndWorkflowsStartAnInternalAgent(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(obedient)
	agent.Subagents = []string{"triage"}
	r.start(stretto.Agent{Name: "triage", Model: st.Model(echo), Internal: true}, agent)
	assert.Contains(t, r.ask(`do run_agent {"agent":"triage","task":"sort"}`), "re: sort")

	_, sent := r.client.Send(r.ctx, "direct", client.Message{Text: "hi", Agent: "triage"})
	_, imported := r.client.Import(r.ctx, "imported", client.Import{Agent: "triage"})
	scheduled := r.client.CreateSchedule(r.ctx, client.Schedule{ID: r.id, Conversation: "c", Text: "hi", Agent: "triage", Cron: "@daily"})
	for _, err := range []error{sent, imported, scheduled} {
		require.ErrorIs(t, err, stretto.ErrInvalid)
		assert.ErrorContains(t, err, "choose from: a (")
	}

	run, err := r.temporal.ExecuteWorkflow(r.ctx, sdkclient.StartWorkflowOptions{TaskQueue: r.id}, workflows.RunType, workflows.Request{Agent: "triage", Text: "sort"})
	require.NoError(t, err)
	var answer stretto.Answer
	require.NoError(t, run.Get(r.ctx, &answer))
	assert.Equal(t, "re: sort", answer.Text)
}

func TestASubagentsFailureReachesItsParentWithoutTheOperatorsDetail(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(obedient)
	agent.Subagents = []string{"b"}
	r.start(agent, stretto.Agent{
		Name: "b", Model: st.Model(echo), Limits: stretto.Limits{MaxAttempts: 1},
		InstructionsFor: func(context.Context, stretto.Scope) (string, error) { return "", errors.New("dial db.internal") },
	})
	answer := r.answers(client.Message{Text: `do run_agent {"agent":"b","task":"go"}`, Scope: stretto.Scope{"tenant": "acme"}}).Text
	assert.Contains(t, answer, "could not be set up")
	assert.NotContains(t, answer, "db.internal")
	var detail string
	for e, err := range r.client.TaskLog(r.ctx, r.id, "t1") {
		require.NoError(t, err)
		detail += e.Error
	}
	assert.Contains(t, detail, "db.internal")
}

func TestATurnThatIsEndedInTemporalSaysByWhomAndWhy(t *testing.T) {
	for name, workflow := range map[string]func(id string) string{
		"conversation": protocol.ConversationWorkflow, "turn": func(id string) string { return protocol.TurnWorkflow(id, 1) },
	} {
		for _, verb := range []string{"cancel", "terminate"} {
			t.Run(verb+" the "+name, func(t *testing.T) {
				r := newRig(t)
				slow := newBlocker()
				agent, _ := r.agent(obedient, slow.tool("slow", stretto.ToolOptions{OffloadAfter: stretto.Never}))
				r.start(agent)
				r.send("do slow {}")
				r.reach(slow.started)
				var (
					err       error
					execution = &common.WorkflowExecution{WorkflowId: workflow(r.id)}
				)
				if verb == "cancel" {
					_, err = r.temporal.WorkflowService().RequestCancelWorkflowExecution(r.ctx, &workflowservice.RequestCancelWorkflowExecutionRequest{
						Namespace: "default", WorkflowExecution: execution, Identity: "ops", Reason: "a runaway",
					})
				} else {
					_, err = r.temporal.WorkflowService().TerminateWorkflowExecution(r.ctx, &workflowservice.TerminateWorkflowExecutionRequest{
						Namespace: "default", WorkflowExecution: execution, Identity: "ops", Reason: "a runaway",
					})
				}
				require.NoError(t, err)
				end := r.await(stretto.EventTurnFinished)
				assert.Equal(t, "ops", end.By)
				assert.Equal(t, map[string]string{"cancel": "a runaway", "terminate": "terminated: a runaway"}[verb], end.Reason)
			})
		}
	}
}

func TestAnUnknownOutcomeShowsFromTheRootAndAFinishedBranchTakesNoFocus(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(obedient, tool("pay", write, func(context.Context, args) (string, error) { return "", stretto.ErrOutcomeUnknown }))
	agent.Subagents = []string{"a"}
	r.start(agent)
	r.ask(`do run_agent {"agent":"a","task":"do run_agent {\"agent\":\"a\",\"task\":\"do pay {}\"}"}`)
	state, err := r.client.Conversation(r.ctx, r.id)
	require.NoError(t, err)
	tasks, err := r.client.Tasks(r.ctx, r.id, client.Page{})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 1}, []int{state.UnknownCalls, tasks.Tasks[0].UnknownCalls, tasks.Tasks[1].UnknownCalls})
	require.ErrorIs(t, r.client.Focus(r.ctx, r.id, "t1.t1"), stretto.ErrConflict)
	require.NoError(t, r.client.Focus(r.ctx, r.id, "t1"))
}
