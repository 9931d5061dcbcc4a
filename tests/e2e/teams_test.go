package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/attach"
	"github.com/stretto/stretto/workflows"
)

func TestATeamsActivityIsRetriedByItsPolicy(t *testing.T) {
	r, keys := newRig(t), make(chan string, 99)
	act := stretto.ActivityTool[args]("act", "", "Act", stretto.ToolOptions{
		Effect: stretto.Idempotent, OffloadAfter: stretto.Never,
		Retry: &stretto.RetryPolicy{MaxAttempts: 3, InitialInterval: time.Millisecond, NonRetryable: []string{"Final"}},
		TaskQueue: r.team(map[string]any{"Act": func(ctx context.Context, in args) (int32, error) {
			info := activity.GetInfo(ctx)
			switch keys <- in.Key + " " + info.ActivityID; {
			case in.Key == "final":
				return 0, temporal.NewApplicationError("no such item", "Final")
			case in.Key == "hangs" && info.Attempt == 1:
				return 0, temporal.NewApplicationError("busy", "Busy")
			case in.Key == "hangs":
				<-r.ctx.Done()
			case in.Key == "broken" || info.Attempt < 3:
				return 0, errors.New("down")
			}
			return info.Attempt, nil
		}}),
	})
	brief := act
	brief.Name, brief.Timeout = "brief", 5*time.Second
	agent, _ := r.agent(st.Sequence(st.Reply{
		st.Call("act", args{"flaky"}), st.Call("act", args{"broken"}), st.Call("act", args{"final"}), st.Call("brief", args{"hangs"}),
	}, say("done")), act, brief)
	r.start(agent)
	r.ask("go")

	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeError, stretto.OutcomeError, stretto.OutcomeTimedOut}, r.outcomes())
	results := r.results()
	assert.Equal(t, []string{"3", "down", "no such item"}, []string{results[0].Text, results[1].Text, results[2].Text})
	for _, attempts := range []int{3, 3, 1} {
		first := <-keys
		for range attempts - 1 {
			assert.Equal(t, first, <-keys, "each attempt has the same key")
		}
	}
	assert.Contains(t, <-keys, "hangs")
	r.replay("/call/c1", "/call/c2")
}

func TestAWorkflowsRequestHasPartsAModeAndASender(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(firstThen(st.Reply{st.Call("look", args{})}, echo), b.tool("look", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}))
	r.start(agent)
	first := r.send("go")
	r.reach(b.started)
	run, err := r.temporal.ExecuteWorkflow(r.ctx, sdkclient.StartWorkflowOptions{TaskQueue: r.id}, workflows.RunType, workflows.Request{
		Conversation: r.id, Parts: []stretto.Part{stretto.Media("image/png", []byte("\x89PNG"))}, Mode: stretto.Interrupt, Sender: "billing",
	})
	require.NoError(t, err)
	require.NoError(t, run.Get(r.ctx, nil))
	r.ends(first, stretto.StatusCancelled)
	messages := r.log().Messages
	sent := messages[len(messages)-2]
	assert.Equal(t, "billing", sent.Sender)
	assert.Equal(t, []stretto.Part{stretto.Media("image/png", []byte("\x89PNG"))}, sent.Parts)
}

func TestAttachedTestsShareAServerAndTheirIDs(t *testing.T) {
	r, both := newRig(t), newBarrier()
	turns := map[string]*client.Turn{}
	for _, name := range []string{"one", "two"} {
		env := attach.Start(t, address, attach.Options{Agents: []stretto.Agent{{Name: "a", Model: st.Model(st.Sequence(st.Reply{st.Wait(both.ch), st.Text(name)}))}}})
		var err error
		turns[name], err = env.Client.Send(r.ctx, "same", client.Message{Text: "go"})
		require.NoError(t, err)
	}
	both.open()
	for name, turn := range turns {
		answer, err := turn.Wait(r.ctx)
		require.NoError(t, err)
		assert.Equal(t, name, answer.Text)
	}
}
