package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

// admissionsAndTurns is what a Subagent's latest run did for its continuations, in order.
func (r *rig) admissionsAndTurns(suffix string) (did []string) {
	for _, e := range r.history(r.workflowID(suffix), "") {
		if child := e.GetStartChildWorkflowExecutionInitiatedEventAttributes(); child != nil {
			did = append(did, strings.TrimPrefix(child.GetWorkflowId(), r.workflowID(suffix+"/")))
		}
		if marker := e.GetMarkerRecordedEventAttributes(); marker.GetMarkerName() == "LocalActivity" {
			var activity struct{ ActivityType string }
			require.NoError(r, json.Unmarshal(marker.GetDetails()["data"].GetPayloads()[0].GetData(), &activity))
			if activity.ActivityType == "stretto.Admit" {
				did = append(did, "admit")
			}
		}
	}
	return did
}

// The store orders the answers whatever the workflow does, so only its history shows the mutex.
func TestTheMutexLetsOneContinuationRunAtATimeInTheStoresOrder(t *testing.T) {
	for mode, want := range map[stretto.Mode][]string{
		stretto.Queue:     {"admit", "turn/1", "admit", "turn/2", "admit", "turn/3", "admit", "turn/4"},
		stretto.Interrupt: {"admit", "turn/1", "admit", "turn/4", "admit", "turn/2", "admit", "turn/3"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r, started, hold := newRig(t), newBarrier(), newBarrier()
			agent, _ := r.parent(firstThen(st.Reply{runAgent("b", "one", true)}, echo))
			r.start(agent, r.subagent("b", func(q st.Request) st.Reply {
				if q.LastUserText() == "one" {
					return st.Reply{open(started), st.Wait(hold.ch), st.Text("re: one")}
				}
				return echo(q)
			}))
			send := func(m client.Message) {
				_, err := r.client.SendToTask(r.ctx, r.id, "t1", m)
				require.NoError(t, err)
			}
			r.send("go")
			r.reach(started)
			send(client.Message{Text: "two"})
			send(client.Message{Text: "three"})
			r.eventually("the workflow has all three", func() bool {
				continuations, _ := r.status("/t1")["continuations"].([]any)
				return len(continuations) == 3
			})
			send(client.Message{Text: "four", Mode: mode})
			hold.open()

			r.awaitSettled()
			r.awaitStatus("/t1", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
			assert.Equal(t, want, r.admissionsAndTurns("/t1"))
		})
	}
}
