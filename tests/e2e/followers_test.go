package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

func TestAWorkersFollowersGetWhatRanAndNothingThatWasCopied(t *testing.T) {
	r := newRig(t)
	model, _ := r.script(func(req st.Request) st.Reply {
		if req.LastUserText() == "delegate" && len(req.Results()) == 0 {
			return st.Reply{st.Call("run_agent", map[string]any{"agent": "helper", "task": "help"})}
		}
		return st.Reply{st.Text("done")}
	})
	var (
		mu   sync.Mutex
		got  = map[string][]string{} // by follower
		done = map[string]*barrier{"own": newBarrier(), "all": newBarrier()}
	)
	follower := func(name string) follow.Follower {
		return follow.Follower{
			Name: name, Events: []stretto.EventType{stretto.EventTurnFinished}, Subagents: name == "all",
			Handle: func(_ context.Context, b follow.Batch) error {
				mu.Lock()
				defer mu.Unlock()
				for _, e := range b.Events {
					got[name] = append(got[name], b.Conversation+" "+b.Task+" "+b.Agent+": "+fmt.Sprint("turn ", e.Turn))
				}
				if len(got[name]) >= map[string]int{"own": 2, "all": 3}[name] {
					done[name].open()
				}
				return nil
			},
		}
	}
	dead := follow.Follower{Name: "dead", Handle: func(context.Context, follow.Batch) error { return errors.New("down") }}
	stop := r.startWith(worker.Options{
		Agents:    []stretto.Agent{{Name: "lead", Model: model, Subagents: []string{"helper"}}, {Name: "helper", Model: model}},
		Followers: []follow.Follower{follower("own"), follower("all"), dead},
	}, sdkworker.Options{}, nil)

	r.ask("delegate")
	_, err := r.client.Fork(r.ctx, r.id, r.id+"-fork", 1)
	require.NoError(t, err)
	_, err = r.client.Send(r.ctx, r.id+"-fork", client.Message{Text: "more"})
	require.NoError(t, err)
	require.NoError(t, errors.Join(done["own"].wait(r.ctx), done["all"].wait(r.ctx)))
	stop()

	own := []string{r.id + "  lead: turn 1", r.id + "-fork  lead: turn 2"}
	assert.ElementsMatch(t, own, got["own"])
	assert.ElementsMatch(t, append(own, r.id+" t1 helper: turn 1"), got["all"])
	all, err := r.client.Followers(r.ctx)
	require.NoError(t, err)
	require.Len(t, all, 3)
	for _, f := range all {
		assert.Empty(t, f.Owner, "a worker that stops gives up its followers")
		assert.Equal(t, f.Name == "dead", f.Pending > 0, f.Name)
	}
}
