package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/workflows"
)

type userKey struct{}

// users propagates a user's name, and like most propagators does nothing if there is none.
type users struct{}

func (users) put(user any, w workflow.HeaderWriter) error {
	if name, ok := user.(string); ok {
		w.Set("user", &commonpb.Payload{Data: []byte(name)})
	}
	return nil
}

func (u users) Inject(ctx context.Context, w workflow.HeaderWriter) error {
	return u.put(ctx.Value(userKey{}), w)
}

func (u users) InjectFromWorkflow(ctx workflow.Context, w workflow.HeaderWriter) error {
	return u.put(ctx.Value(userKey{}), w)
}

func (users) Extract(ctx context.Context, r workflow.HeaderReader) (context.Context, error) {
	switch p, ok := r.Get("user"); {
	case ok && string(p.Data) == "garbled":
		return nil, errors.New("no such user")
	case ok:
		ctx = context.WithValue(ctx, userKey{}, string(p.Data))
	}
	return ctx, nil
}

func (users) ExtractToWorkflow(ctx workflow.Context, r workflow.HeaderReader) (workflow.Context, error) {
	if p, ok := r.Get("user"); ok {
		ctx = workflow.WithValue(ctx, userKey{}, string(p.Data))
	}
	return ctx, nil
}

func newRigWithUsers(t *testing.T) *rig {
	r := newRig(t)
	r.dial(sdkclient.Options{ContextPropagators: []workflow.ContextPropagator{users{}}})
	return r
}

func (r *rig) as(user any) context.Context { return context.WithValue(r.ctx, userKey{}, user) }

func (r *rig) sendFrom(user any, text string) *client.Turn {
	r.Helper()
	turn, err := r.client.Send(r.as(user), r.id, client.Message{Text: text})
	require.NoError(r, err)
	return turn
}

// witness notes whom each of its runs acted for.
type witness chan string

func (w witness) run(ctx context.Context, _ args) (string, error) {
	w <- fmt.Sprint(ctx.Value(userKey{}))
	return "seen", nil
}

func (w witness) saw() (all []string) {
	for len(w) > 0 {
		all = append(all, <-w)
	}
	return all
}

// asking makes these calls for every message and report.
func asking(calls ...st.Action) st.Script {
	replies := 0
	return func(st.Request) st.Reply {
		if replies++; replies%2 == 1 {
			return calls
		}
		return say("done")
	}
}

func TestEachTurnHasThePropagatedContextOfItsOwnMessageAlone(t *testing.T) {
	r, w := newRigWithUsers(t), make(witness, 100)
	remote := stretto.ToolOptions{OffloadAfter: stretto.Never, TaskQueue: r.team(map[string]any{"Who": w.run})}
	agent, _ := r.agent(asking(st.Call("who", args{}), st.Call("remote", args{})), tool("who", read, w.run), stretto.ActivityTool[args]("remote", "", "Who", remote))
	// A client of the first release opened the workflow with its sender's values.
	_, err := r.temporal.ExecuteWorkflow(r.as("opener"), sdkclient.StartWorkflowOptions{ID: r.workflowID(""), TaskQueue: r.id}, "stretto.Conversation", r.ref())
	require.NoError(t, err)
	r.sendFrom("ann", "one")
	r.sendFrom(nil, "two")
	garbled := r.sendFrom("garbled", "three")
	turn := r.sendFrom("bob", "four")
	r.start(agent)
	r.settle(turn)
	assert.Contains(t, r.ends(garbled, stretto.StatusFailed).Error, "no such user")

	run, err := r.temporal.ExecuteWorkflow(r.as("cy"), sdkclient.StartWorkflowOptions{TaskQueue: r.id}, workflows.RunType, workflows.Request{Conversation: r.id, Text: "five"})
	require.NoError(t, err)
	require.NoError(t, run.Get(r.ctx, nil))
	assert.Equal(t, []string{"ann", "ann", "<nil>", "<nil>", "bob", "bob", "cy", "cy"}, w.saw())
}

func TestAWakeUpActsForTheSenderWhoStartedTheTask(t *testing.T) {
	r, w, slow := newRigWithUsers(t), make(witness, 100), newBlocker()
	who := st.Reply{st.Call("who", args{})}
	agent, _ := r.agent(inOrder(st.Reply{st.Call("slow", args{})}, say("started"), who, say("hello"), who, say("done")), slow.tool("slow", offloaded(read)), tool("who", read, w.run))
	r.start(agent)
	first := r.sendFrom("ann", "start it")
	_, err := r.sendFrom("bob", "hello").Wait(r.ctx)
	require.NoError(t, err)
	slow.release.open()
	r.settle(first)
	assert.Equal(t, []string{"bob", "ann"}, w.saw())
}

func TestASubagentAndItsReportActForTheSenderOfEachContinuation(t *testing.T) {
	r, w := newRigWithUsers(t), make(witness, 100)
	who := tool("who", read, w.run)
	agent, _ := r.parent(inOrder(st.Reply{runAgent("b", "x", false)}, say("done"), st.Reply{st.Call("who", args{})}, say("heard")), who)
	r.start(agent, r.subagent("b", asking(st.Call("who", args{})), who))
	r.settle(r.sendFrom("ann", "go"))
	_, err := r.client.SendToTask(r.as("bob"), r.id, "t1", client.Message{Text: "more"})
	require.NoError(t, err)
	r.awaitSettled()
	assert.Equal(t, []string{"ann", "bob", "bob"}, w.saw())
}
