package sweep

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// A run keeps the task queue that it started on, so one on the private queue of a
// command that has gone is a stray. It is terminated, and a new run resumes from the store.

// evicted is the reason for that terminate, which cancels nothing.
const evicted = "the command that served its task queue has gone"

// stray describes an evicted run.
var stray = &workflowpb.WorkflowExecutionInfo{}

// reclaim takes back the conversations of private queues that have no worker left.
func (s *Sweeper) reclaim(ctx context.Context) error {
	queues, err := s.Store.PrivateQueues(ctx, s.Queue)
	for _, queue := range queues {
		err = errors.Join(err, s.reclaimQueue(ctx, queue))
	}
	return err
}

func (s *Sweeper) reclaimQueue(ctx context.Context, queue string) error {
	if gone, err := s.deserted(ctx, queue); !gone {
		return err
	}
	left, err := s.Store.OnQueue(ctx, queue)
	if err != nil {
		return err
	}
	for _, c := range left {
		if protocol.Root(c.ID) != c.ID {
			continue
		}
		switch back, err := sqlstore.Apply(ctx, s.Store, engine.HandBack{Ref: c.Ref(s.Store.ID())}); {
		case errors.Is(err, stretto.ErrNotFound):
		case err != nil || !back: // a command has taken it up again
			return err
		default:
			if err := s.reopen(ctx, c.ID); err != nil {
				return err
			}
		}
	}
	return s.Store.DropQueue(ctx, queue)
}

// reopen replaces the strays of a tree that has been handed back.
func (s *Sweeper) reopen(ctx context.Context, root string) error {
	tree, err := s.unsettled(ctx, sqlstore.UnsettledFilter{Queue: s.Queue, Root: root, Limit: page})
	if err != nil {
		return err
	}
	if len(tree) == 0 { // its workflow may be open all the same, waiting for a message
		_, err = s.inspect(ctx, protocol.ConversationWorkflow(root))
		return err
	}
	return s.checkAll(ctx, tree, false)
}

// deserted reports whether a queue is another command's private one, with no worker.
func (s *Sweeper) deserted(ctx context.Context, queue string) (bool, error) {
	if queue == s.Queue || queue == engine.SharedQueue(queue) {
		return false, nil
	}
	workers, err := s.Store.Leases(ctx, queue)
	return err == nil && len(workers) == 0, err
}

// inspect describes a workflow's latest run, and evicts it if it is a stray.
func (s *Sweeper) inspect(ctx context.Context, id string) (*workflowpb.WorkflowExecutionInfo, error) {
	info, err := s.describe(ctx, id, "")
	if err != nil || !running(info) {
		return info, err
	}
	if gone, err := s.deserted(ctx, info.GetTaskQueue()); !gone {
		return info, err
	}
	return stray, s.evict(ctx, id, info.GetExecution().GetRunId())
}

// evict ends a run's children first, so that none is left to hear of it as a cancel.
func (s *Sweeper) evict(ctx context.Context, id, run string) error {
	brief, cancel := context.WithTimeout(ctx, outbox.Timeout)
	described, err := s.Temporal.DescribeWorkflowExecution(brief, id, run)
	cancel()
	for _, child := range described.GetPendingChildren() {
		if err == nil {
			_, err = s.inspect(ctx, child.GetWorkflowId())
		}
	}
	if err == nil {
		brief, cancel = context.WithTimeout(ctx, outbox.Timeout)
		defer cancel()
		err = s.Temporal.TerminateWorkflow(brief, id, run, evicted)
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return nil
	}
	return err
}
