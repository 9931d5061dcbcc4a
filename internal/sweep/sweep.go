// Package sweep finds work in the store that no workflow is seeing to.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// How many conversations each part of a sweep asks Temporal about, unless it
	// finds work, so that its cost does not grow with the number that are waiting.
	batch = 64
	// So many are checked at once.
	width = 8
	// So many rows are read at once.
	page = 16 * batch
	// Whoever made a change gets this long to tell Temporal itself.
	grace = 2 * time.Second
	// Visibility may learn of a closed workflow this much later.
	visibilityLag = 30 * time.Second
	// A starting worker looks this far back for what was terminated while none was up.
	lookBack     = 24 * time.Hour
	waitingEvery = 60
)

// Sweeper makes up for a lost signal, or a workflow that was terminated, which
// runs no code. Every repair is safe to repeat, so all workers sweep without
// agreeing on anything.
type Sweeper struct {
	Temporal client.Client
	Store    *sqlstore.Store
	Queue    string
	Logger   *slog.Logger
	Repairs  metric.Int64Counter

	busy, waiting sqlstore.UnsettledFilter // each with its cursor
	sweeps        int
	listedAt      time.Time
	listed        map[string]bool // runs that the last listing had
	woken         map[int64]int   // by conversation, the unread turn that it has been woken for
	repaired      atomic.Int64
}

// Run sweeps at once and then every period, until ctx ends.
func (s *Sweeper) Run(ctx context.Context, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	in := func(states ...stretto.ConversationState) sqlstore.UnsettledFilter {
		return sqlstore.UnsettledFilter{Queue: s.Queue, States: states, Limit: batch}
	}
	s.busy = in(stretto.ConversationQueued, stretto.ConversationRunning, stretto.ConversationBackground)
	s.waiting, s.listedAt = in(stretto.ConversationWaiting), time.Now().Add(-lookBack)
	for {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			s.Logger.Warn("The sweep is incomplete", "error", secret.From(ctx).Scrub(err.Error()))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (s *Sweeper) sweep(ctx context.Context) error {
	before := time.Now().Add(-grace)
	unsent, err := s.Store.Unsent(ctx, s.Queue, before, page)
	if err != nil {
		return err
	}
	err = errors.Join(s.reclaim(ctx), s.closed(ctx), s.unread(ctx), s.rotate(ctx, &s.busy))
	// What waits for a person may do so for days, and is not worth polling.
	if s.sweeps%waitingEvery == 0 {
		err = errors.Join(err, s.rotate(ctx, &s.waiting))
	}
	s.sweeps++
	return errors.Join(err, s.deliver(ctx, unsent, before))
}

// deliver empties the outbox of what was recorded before a time, starting with a page of it.
func (s *Sweeper) deliver(ctx context.Context, unsent []protocol.OutboxEntry, before time.Time) error {
	for {
		if err := outbox.Deliver(ctx, s.Temporal, s.Store, unsent); err != nil || len(unsent) < page {
			return err
		}
		next, err := s.Store.Unsent(ctx, s.Queue, before, page)
		if err != nil || slices.Equal(next, unsent) {
			return err
		}
		unsent = next
	}
}

// unread wakes every conversation whose turn has not begun, or only ahead, in case its signal
// was lost. Temporal keeps a signal, so one is enough however long the turn then waits.
func (s *Sweeper) unread(ctx context.Context) error {
	woken := map[int64]int{}
	f := sqlstore.UnsettledFilter{Queue: s.Queue, States: []stretto.ConversationState{stretto.ConversationQueued, stretto.ConversationRunning}, Limit: page}
	for {
		all, err := s.unsettled(ctx, f)
		var due []engine.Placement
		for _, u := range all {
			if f.After = u.Ref.Key; s.woken[u.Ref.Key] == u.Turn {
				woken[u.Ref.Key] = u.Turn
			} else if u.Unread && time.Since(u.Updated) > grace {
				due = append(due, u)
			}
		}
		for some := range slices.Chunk(due, batch) {
			if err = s.checkAll(ctx, some, true); err != nil {
				break
			}
			for _, u := range some {
				woken[u.Ref.Key] = u.Turn
			}
		}
		if err != nil {
			maps.Insert(woken, maps.All(s.woken)) // it has not seen them all
		}
		if err != nil || len(all) < page {
			s.woken = woken
			return err
		}
	}
}

func (s *Sweeper) unsettled(ctx context.Context, f sqlstore.UnsettledFilter) (all []engine.Placement, _ error) {
	if f.Root == "" { // a turn in the line is to have no workflow
		f.Admitted = time.Now().Add(-grace)
	}
	found, err := s.Store.Unsettled(ctx, f)
	for _, c := range found {
		all = append(all, c.Placement(s.Store.ID()))
	}
	return all, err
}

// rotate checks the next batch, so that in time everything is checked even if visibility
// fails. It goes on for as long as batches need repairs.
func (s *Sweeper) rotate(ctx context.Context, f *sqlstore.UnsettledFilter) error {
	for {
		all, err := s.unsettled(ctx, *f)
		if err != nil {
			return err
		}
		if f.After = 0; len(all) == batch {
			f.After = all[batch-1].Ref.Key
		}
		before := s.repaired.Load()
		if err := s.checkAll(ctx, all, false); err != nil || f.After == 0 || s.repaired.Load() == before {
			return err
		}
	}
}

// closed checks the trees of workflows that have lately ended abnormally.
func (s *Sweeper) closed(ctx context.Context) error {
	began := time.Now()
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
		`WorkflowType IN (%q, %q, %q) AND ExecutionStatus IN ("Terminated", "Failed", "TimedOut") AND CloseTime > %q`,
		protocol.WorkflowConversation, protocol.WorkflowSubagent, protocol.WorkflowBackgroundTool,
		s.listedAt.Add(-visibilityLag).UTC().Format(time.RFC3339))}
	listed := map[string]bool{}
	for {
		list, cancel := context.WithTimeout(ctx, outbox.Timeout)
		found, err := s.Temporal.ListWorkflow(list, request)
		cancel()
		if err != nil {
			return err
		}
		for _, info := range found.GetExecutions() {
			run := info.GetExecution().GetRunId()
			listed[run] = true
			root, ours := protocol.RootOfWorkflow(info.GetExecution().GetWorkflowId())
			if !ours || s.listed[run] {
				continue
			}
			tree, err := s.unsettled(ctx, sqlstore.UnsettledFilter{Queue: s.Queue, Root: root, Limit: page})
			if err == nil {
				err = s.terminated(ctx, info, tree)
			}
			if err == nil {
				err = s.checkAll(ctx, tree, false)
			}
			if err != nil {
				return err
			}
		}
		if request.NextPageToken = found.GetNextPageToken(); len(request.NextPageToken) == 0 {
			s.listedAt, s.listed = began, listed
			return nil
		}
	}
}

// terminated applies a terminate even if a wake has since started a new run, as
// the end of any task does.
func (s *Sweeper) terminated(ctx context.Context, listed *workflowpb.WorkflowExecutionInfo, tree []engine.Placement) error {
	id, run := listed.GetExecution().GetWorkflowId(), listed.GetExecution().GetRunId()
	i := slices.IndexFunc(tree, func(u engine.Placement) bool { return u.Opener.Workflow == id })
	if i < 0 {
		return nil
	}
	info, err := s.describe(ctx, id, run)
	if err == nil && info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		err = s.cancel(ctx, tree[i], info)
	}
	if errors.Is(err, stretto.ErrNotFound) {
		return nil
	}
	return err
}

func (s *Sweeper) cancel(ctx context.Context, u engine.Placement, terminated *workflowpb.WorkflowExecutionInfo) error {
	run := terminated.GetExecution().GetRunId()
	return s.Store.Do(ctx, engine.Cancel{
		Ref: u.Ref, Once: run, Before: terminated.GetCloseTime().AsTime(), Stopper: Stopper(ctx, s.Temporal, u.Opener.Workflow, run),
	})
}

func (s *Sweeper) checkAll(ctx context.Context, all []engine.Placement, wakeUnread bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for _, u := range all {
		group.Go(func() error {
			if err := s.check(ctx, u, wakeUnread); !errors.Is(err, stretto.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *Sweeper) check(ctx context.Context, u engine.Placement, wakeUnread bool) error {
	quiet := time.Since(u.Updated) > grace
	info, err := s.inspect(ctx, u.Opener.Workflow)
	switch {
	case err != nil:
	case info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		if err = s.cancel(ctx, u, info); err == nil {
			err = s.repair(ctx, u.Opener, "it was terminated") // the new run sees the cancel through
		}
	case info == stray, !running(info) && (quiet || info != nil && time.Since(info.GetCloseTime().AsTime()) > grace && !u.Unread):
		err = s.repair(ctx, u.Opener, "it has work and is not running")
	case wakeUnread:
		err = outbox.Send(ctx, s.Temporal, u.Opener)
	}
	if err != nil {
		return err
	}

	for _, call := range u.Calls {
		info, err := s.inspect(ctx, call.Workflow)
		// A run from before the conversation was created is that of an earlier life's call.
		if err == nil && info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED && info.GetStartTime().AsTime().After(u.Created) {
			err = s.Store.Do(ctx, engine.CancelCall(call.Input))
		}
		if err == nil && !running(info) && (quiet || info != nil || s.overdue(ctx, call.Input)) {
			err = s.repair(ctx, call, "its call has not finished")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// overdue is for a call in a conversation that is never quiet: its turn has ended
// or is well past starting the workflow.
func (s *Sweeper) overdue(ctx context.Context, ref protocol.CallRef) bool {
	call, err := sqlstore.Read(ctx, s.Store, engine.GetCall{CallRef: ref})
	return err == nil && call.Stage != engine.Done && time.Since(call.Started) > call.Policy.OffloadAfter+grace
}

func (s *Sweeper) describe(ctx context.Context, id, run string) (*workflowpb.WorkflowExecutionInfo, error) {
	info, _, err := describe(ctx, s.Temporal, id, run)
	return info, err
}

func (s *Sweeper) repair(ctx context.Context, n protocol.OutboxEntry, why string) error {
	s.Logger.Info("The sweep is starting a workflow", "workflow", n.Workflow, "because", why)
	s.Repairs.Add(ctx, 1)
	s.repaired.Add(1)
	return outbox.Send(ctx, s.Temporal, n)
}
