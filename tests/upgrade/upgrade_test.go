//go:build unix

package upgrade

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/tests/internal/crew"
	"github.com/stretto/stretto/tests/internal/release"
)

// The workflow versions that the last release and today's tree record.
const oldVersion, newVersion = 1, 2

func TestTheLastReleasesWorkerServesBesideTodaysUntilItIsStopped(t *testing.T) {
	upgrade(t, syscall.SIGTERM)
}

func TestTheLastReleasesWorkerServesBesideTodaysUntilItIsKilled(t *testing.T) {
	upgrade(t, syscall.SIGKILL)
}

func upgrade(t *testing.T, end syscall.Signal) {
	program := release.Worker(t)
	onEachStore(t, func(r *rig) {
		old := r.start(program)
		shared, stranded := r.hold(old, "shared"), r.hold(old, "stranded")
		today := r.startToday() // which migrates the store
		r.connect()
		inbox, err := r.client.Approvals(r.ctx, client.ApprovalFilter{}, client.Page{})
		require.NoError(r, err)
		assert.Len(r, inbox.Approvals, 2, "those that the old worker asked for")
		r.release(shared...)
		r.awaitSettled(shared...)
		r.shareTurns(shared, old, today)
		assert.Equal(r, []int{oldVersion}, r.versions(), "the versions that runs record while the old worker holds a lease")

		r.signal(old, end)
		if end == syscall.SIGKILL {
			require.Error(r, old.wait())
		}
		r.release(stranded...)
		if end == syscall.SIGTERM {
			require.NoError(r, old.wait())
		}
		r.awaitSettled(stranded...)
		for _, id := range stranded {
			r.send(today, id, job("mix", id+"-after"))
		}
		r.awaitSettled(stranded...)
		r.awaitNewVersion(today)

		var lost []string
		if end == syscall.SIGKILL {
			lost = []string{r.queue + "-stranded-write", r.queue + "-stranded-offload"}
		}
		assert.ElementsMatch(r, lost, r.audit(), "the conversations with an unknown write")
		assert.Empty(r, crew.Panics(r.logged(old)))
		assert.Empty(r, crew.Panics(r.logged(today)))
	})
}

// A worker's cache keeps a run with the worker that began it, so only that one's going makes the other replay it.
func TestTheLastReleasesWorkerFinishesARunThatTodaysBegan(t *testing.T) {
	program := release.Worker(t)
	onEachStore(t, func(r *rig) {
		old := r.start(program)
		today := r.startToday()
		r.connect()
		var waiting []string
		r.until("today's worker begins a turn", func() bool {
			id := fmt.Sprint(r.queue, "-", len(waiting))
			waiting = append(waiting, id)
			r.send(today, id, job("approval", id))
			r.until("approval is asked", func() bool { return len(r.state(old, id).Approvals) > 0 })
			_, identity := r.begun("stretto/"+id+"/turn/1", "")
			return strings.HasPrefix(identity, fmt.Sprint(today.Process.Pid, "@"))
		})
		r.signal(today, syscall.SIGTERM)
		require.NoError(r, today.wait())

		r.release(waiting...)
		for _, id := range waiting {
			r.until(id+" settles", func() bool {
				require.Empty(r, crew.Panics(r.logged(old)))
				return r.settled(id)
			})
		}
		assert.Empty(r, r.audit())
	})
}

// shareTurns sends through each worker's API in turn, until both have run calls of every conversation.
func (r *rig) shareTurns(conversations []string, workers ...*worker) {
	r.Helper()
	shared := func(id string) bool {
		return !slices.ContainsFunc(workers, func(w *worker) bool {
			return len(r.runs(func(e crew.Entry) bool {
				return e.PID == w.Process.Pid && strings.HasPrefix(e.Marker, id+"-round")
			})) == 0
		})
	}
	conversations = slices.Clone(conversations)
	for round := 0; len(conversations) > 0; round++ {
		for _, id := range conversations {
			r.send(workers[round%len(workers)], id, job("mix", fmt.Sprint(id, "-round", round)))
		}
		r.awaitSettled(conversations...)
		if round > 0 {
			conversations = slices.DeleteFunc(conversations, shared)
		}
	}
}

// awaitNewVersion sends messages until one's turn records the new version. The
// old worker's lease may outlast it, but runs that begin after that must all follow.
func (r *rig) awaitNewVersion(w *worker) {
	r.Helper()
	n := 0
	next := func() (conversation, turn int) {
		n++
		id := fmt.Sprint(r.queue, "-new-", n)
		r.send(w, id, job("look", id))
		r.awaitSettled(id)
		conversation, _ = r.begun("stretto/"+id, "")
		turn, _ = r.begun("stretto/"+id+"/turn/1", "")
		return conversation, turn
	}
	r.until("a run records the new version", func() bool {
		_, turn := next()
		return turn == newVersion
	})
	conversation, turn := next()
	assert.Equal(r, []int{newVersion, newVersion}, []int{conversation, turn}, "the versions of a Conversation and its Turn, with the old worker gone")
}

// versions are those that the queue's runs have recorded.
func (r *rig) versions() (all []int) {
	r.Helper()
	list, err := r.temporal.ListWorkflow(r.ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = %q", r.queue)})
	require.NoError(r, err)
	for _, info := range list.GetExecutions() {
		if version, _ := r.begun(info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()); version != 0 {
			all = append(all, version)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// begun returns the version that a run recorded, if it has, and the identity of the worker that did so.
func (r *rig) begun(workflow, run string) (version int, identity string) {
	r.Helper()
	history := r.temporal.GetWorkflowHistory(r.ctx, workflow, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		e, err := history.Next()
		require.NoError(r, err)
		if task := e.GetWorkflowTaskCompletedEventAttributes(); task != nil {
			identity = task.GetIdentity()
		}
		if marker := e.GetMarkerRecordedEventAttributes(); marker.GetMarkerName() == "SideEffect" {
			require.NoError(r, json.Unmarshal(marker.GetDetails()["data"].GetPayloads()[0].GetData(), &version))
			return version, identity
		}
	}
	return 0, ""
}
