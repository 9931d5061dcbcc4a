// Package rescue fails the activities of a worker whose lease has ended, so
// that their workflows go on without waiting for a heartbeat to be missed.
// Failing one is always safe: claims in the store decide what runs again.
package rescue

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A frozen worker's open polls can still be handed tasks for this long.
	pollLife = 70 * time.Second
	// A conversation that has changed this lately is being served.
	quiet = time.Second
	// After a pass, the next waits this many times as long as it took.
	restShare = 10
	width     = 8
)

var ours = []string{protocol.ActivityModel, protocol.ActivityTool, protocol.ActivityReflect}

// Mark ends the Temporal identity of the worker that holds a lease.
func Mark(lease string) string { return "#" + lease[strings.LastIndex(lease, "-")+1:] }

// Rescuer acts for the workers that it has found dead.
type Rescuer struct {
	Temporal client.Client
	Store    *sqlstore.Store
	Logger   *slog.Logger
	// Leases are those that are held now.
	Leases func() []sqlstore.Lease
}

// Rescue makes passes until the dead worker can be given no more tasks, or turns out to be alive.
func (r *Rescuer) Rescue(ctx context.Context, dead sqlstore.Lease) {
	for until := time.Now().Add(pollLife); time.Now().Before(until); {
		queues := []string{dead.Queue}
		for _, l := range r.Leases() {
			if l.Worker == dead.Worker && l.Beats > dead.Beats {
				return
			}
			if !slices.Contains(queues, l.Queue) {
				queues = append(queues, l.Queue) // its agents may have had tools on the dead worker's
			}
		}
		began := time.Now()
		if err := r.pass(ctx, queues, Mark(dead.Worker)); err != nil && ctx.Err() == nil {
			r.Logger.Warn("Cannot look for a dead worker's activities; their heartbeats will time out", "error", secret.Scrub(err.Error()))
		}
		if routine.Sleep(ctx, max(quiet, restShare*time.Since(began))) != nil {
			return
		}
	}
}

func (r *Rescuer) pass(ctx context.Context, queues []string, mark string) error {
	var group errgroup.Group
	group.SetLimit(width)
	for _, queue := range queues {
		busy, err := r.Store.Unsettled(ctx, sqlstore.UnsettledFilter{Queue: queue, Limit: math.MaxInt32, States: []stretto.ConversationState{
			stretto.ConversationQueued, stretto.ConversationRunning, stretto.ConversationBackground,
		}})
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		for _, c := range busy {
			at := c.Placement(r.Store.ID())
			if time.Since(at.Updated) > quiet {
				group.Go(func() error { return r.visit(ctx, at.Opener.Workflow, mark) })
			}
			for _, call := range at.Calls {
				group.Go(func() error { return r.visit(ctx, call.Workflow, mark) })
			}
		}
	}
	return group.Wait()
}

// visit sees to a workflow and its Turn, which may be an earlier one than the store has reached.
func (r *Rescuer) visit(ctx context.Context, id, mark string) error {
	ctx, cancel := context.WithTimeout(ctx, outbox.Timeout)
	defer cancel()
	run, err := r.Temporal.DescribeWorkflowExecution(ctx, id, "")
	for _, a := range run.GetPendingActivities() {
		if a.GetState() != enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && strings.HasSuffix(a.GetLastWorkerIdentity(), mark) &&
			slices.Contains(ours, a.GetActivityType().GetName()) {
			err = errors.Join(err, r.fail(ctx, run.GetWorkflowExecutionInfo(), a.GetActivityId()))
		}
	}
	for _, child := range run.GetPendingChildren() {
		if child.GetWorkflowTypeName() == protocol.WorkflowTurn {
			err = errors.Join(err, r.visit(ctx, child.GetWorkflowId(), mark))
		}
	}
	if _, over := errors.AsType[*serviceerror.NotFound](err); over {
		return nil
	}
	return err
}

func (r *Rescuer) fail(ctx context.Context, run *workflowpb.WorkflowExecutionInfo, activity string) error {
	namespace := r.namespace()
	// The dead worker probably has the workflow in its cache, too, and would be offered its next task.
	_, err := r.Temporal.WorkflowService().ResetStickyTaskQueue(ctx, &workflowservice.ResetStickyTaskQueueRequest{
		Namespace: namespace, Execution: run.GetExecution(),
	})
	return errors.Join(err, r.Temporal.CompleteActivityByID(ctx, namespace, run.GetExecution().GetWorkflowId(),
		run.GetExecution().GetRunId(), activity, nil, temporal.NewApplicationError(protocol.WorkerLost, "")))
}

// namespace is the client's. It does not tell, but fills it into a request, even one that is never sent.
func (r *Rescuer) namespace() string {
	never, cancel := context.WithCancel(context.Background())
	cancel()
	request := &workflowservice.CountWorkflowExecutionsRequest{}
	_, _ = r.Temporal.CountWorkflow(never, request)
	return request.GetNamespace()
}
