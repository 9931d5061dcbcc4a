//go:build !race

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
)

func TestABurstOfFirstMessagesIsAllAccepted(t *testing.T) {
	r, size := newRig(t), 200
	if *long {
		size = 1500
	}
	var sends errgroup.Group
	for i := range size {
		sends.Go(func() error {
			_, err := r.client.Send(r.ctx, fmt.Sprint(r.id, "-", i), client.Message{Text: "hello"})
			return err
		})
	}
	require.NoError(t, sends.Wait())
}

// unsignalled stores a message as a client would that dies before it tells Temporal.
func (r *rig) unsignalled(conversation string) {
	r.Helper()
	db := sqlstore.Of(r.store)
	_, err := sqlstore.Apply(r.ctx, db, engine.Accept{Ref: db.Ref(conversation), Queue: r.id, Parts: []stretto.Part{{Type: stretto.PartText, Text: "hello"}}})
	require.NoError(r, err)
}

func TestOneSweepDrainsABacklog(t *testing.T) {
	r := newRig(t)
	const backlog = 140
	for i := range backlog {
		r.unsignalled(fmt.Sprint(r.id, "-", i))
	}
	time.Sleep(2100 * time.Millisecond) // the sweep leaves a sender this long to tell Temporal itself
	agent, _ := r.agent(echo)
	agent.TaskQueue = r.id + "-nobody"
	r.startLimited(noSweep, agent)
	for i := range backlog {
		r.eventually("the conversation is opened", func() bool { return r.describe(fmt.Sprint("-", i)) != nil })
	}
}

func TestTheSweepSignalsOnceAConversationWhoseAgentHasNoWorker(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	agent.TaskQueue = r.id + "-nobody"
	r.startLimited(stretto.Limits{SweepPeriod: 100 * time.Millisecond}, agent)
	r.send("hello")
	for _, later := range []string{"-1", "-2"} { // each takes many sweeps to be found
		r.unsignalled(r.id + later)
		r.eventually("the sweep finds a later conversation", func() bool { return r.describe(later) != nil })
	}
	signals := 0
	for _, e := range r.history(r.workflowID(""), "") {
		if e.GetWorkflowExecutionSignaledEventAttributes() != nil {
			signals++
		}
	}
	assert.Equal(t, 2, signals, "the sender's and the sweep's")
}

func TestSendsWorkPastTemporalsLimitOnSignals(t *testing.T) {
	r := newRig(t)
	server, err := embedded.Start(r.ctx, embedded.Options{Dir: r.TempDir(), NoUI: true, DynamicConfig: map[string]any{"history.maximumSignalsPerExecution": 3}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	r.dial(sdkclient.Options{HostPort: server.Address})
	for i := range 5 {
		r.send(fmt.Sprint(i))
	}
	turn := r.send("last")
	agent, _ := r.agent(echo)
	r.startLimited(noSweep, agent)
	assert.Equal(t, "re: last", r.settle(turn))
}
